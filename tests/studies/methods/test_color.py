import numpy as np
import pytest

from analysis.evaluation.splits import training_share
from studies.models import Image
from tests import making
from tests.analysis import literal_color as literal
from tests.making import disk, encoded, rows, table

SHAPE = (18, 22)
SETTING = ("offset_percent", "area_percent", "min_bin_share", "training_percent")
MASKS = [
    disk(8, SHAPE, (2, 1)),  # on the image's edge
    disk(3, SHAPE, (5, 5)) | disk(4, SHAPE, (12, 16)),
    disk(8, SHAPE) & ~disk(2, SHAPE),
    disk(0, SHAPE),
    disk(2, SHAPE),
]


def test_awkward_lesions_and_unequal_classes_give_what_the_literal_method_gives(empty_study):
    random, files, images = np.random.default_rng(0), {}, {}
    for n in range(14):
        mask, lesion = MASKS[n % 5], (120 - 10 * (n < 5), 80, 60)
        rgb = (np.where(mask[..., None], lesion, (200, 160, 150)) + random.integers(0, 24, (*SHAPE, 3))).astype(
            np.uint8
        )
        files |= {f"{n}.png": encoded(rgb), f"{n}_mask.png": encoded(mask)}
        images[str(n)] = mask, literal.bins(rgb, mask), n < 5
    files |= {"14.png": encoded(rgb // 2), "14_mask.png": encoded(np.ones(SHAPE, bool))}
    making.ingest(
        empty_study, files | {"t.csv": table(["image", "dx"], *([n, "mel" if n < 5 else "nv"] for n in range(15)))}
    )
    cohort = making.freeze(empty_study, splits=2)
    run = making.run(cohort, extrapolation_rounds=2, min_bin_share=0.02)
    assert run.results.exclude(excluded="").get().excluded == "no skin shows around the lesion"

    name_of = dict(Image.objects.values_list("code", "source_name"))
    order = list(cohort.members.order_by("pk").values_list("code", flat=True))
    positive = np.array([int(name_of[code]) < 5 for code in order])
    values = {
        (r["split"], *map(r.get, SETTING), r["feature"], name_of[r["image"]]): float(r["value"])
        for r in rows(empty_study, "features", run=run)
    }
    metrics = rows(empty_study, "metrics", run=run)
    assert len(metrics) == 2 * 15 * 2 and len(values) == len(metrics) * 14
    for metric in metrics:
        split, which = cohort.splits.get(number=metric["split"]), int(metric["feature"] == "color_clustering_ratio")
        side = np.array([code in split.train and name_of[code] != "14" for code in order])
        kept = training_share(positive, side, int(metric["training_percent"]), (0, split.number))
        train = [name_of[code] for code, keep in zip(order, kept, strict=True) if keep]
        classes = ([images[name][1] for name in train if images[name][2] == label] for label in (True, False))
        known = literal.labels(*classes, float(metric["min_bin_share"]), rounds=2)
        expected = {
            name: literal.features(
                bins, known, literal.region(mask, int(metric["offset_percent"]), int(metric["area_percent"]))
            )[which]
            for name, (mask, bins, _) in images.items()
        }
        assert {
            name: values[(metric["split"], *map(metric.get, SETTING), metric["feature"], name)] for name in images
        } == expected
        grid = [i / (10, 1000)[which] for i in range(1001)]
        assert float(metric["threshold"]) == literal.threshold(
            [expected[n] for n in train], [images[n][2] for n in train], grid
        )


@pytest.mark.slow
def test_the_reference_results_on_real_images(data, installation, tmp_path):
    reference = data / "reference"
    listed = {row["image"] for row in making.parsed((reference / "isic2017-splits.csv").read_text())}
    paths = [path for path in (data / "isic2017").rglob("*.*") if path.name[:12] in listed or path.suffix == ".csv"]
    installation.run("ingest", "isic", *paths)
    classes = ("--positive", "melanoma", "--negative", "nevus")
    installation.run("freeze", "isic", "paper", *classes, "--splits-file", reference / "isic2017-splits.csv")
    assert "0.570 ± 0.067" in installation.run("experiment", "isic", "paper", "color", "--name", "first")

    def exported(*arguments):
        return making.parsed(installation.run("export", "isic", *arguments))

    name_of = {row["image"]: row["source_name"] for row in exported("images")}
    features = [row | {"image": name_of[row["image"]]} for row in exported("features", "--run", "first", "--split", 1)]
    for ours, file, tolerance in (
        (exported("metrics", "--run", "first"), "color-metrics.csv", {"abs": 5.01e-7}),
        (features, "color-features-split-1.csv", {"rel": 5e-9}),
    ):
        theirs = making.parsed((reference / file).read_text())
        assert list(ours[0]) == list(theirs[0])

        def key(row):
            return row["split"], row.get("image"), row["feature"], *(float(row[name]) for name in SETTING)

        found, numbers = {key(row): row for row in ours}, list(theirs[0])[list(theirs[0]).index("feature") + 1 :]
        for row in theirs:
            assert [float(found[key(row)][n]) for n in numbers] == pytest.approx(
                [float(row[n]) for n in numbers], **tolerance
            )
    assert np.mean(
        [float(row["test_auc"]) for row in exported("baselines") if "size" in row["feature"]]
    ) == pytest.approx(0.64, abs=0.005)
