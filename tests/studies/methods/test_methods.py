import hashlib
import io
import sys
import zipfile

import numpy as np
import pytest

from studies import methods
from studies.errors import Refusal
from studies.methods.context import RunContext
from studies.models import Border, Embedding, Run
from studies.reports.comparison import compare
from studies.services import candidates, runs
from studies.services.external_scores import import_scores
from tests import making
from tests.making import encoded, finished, freeze, ingest, rows, run, table

QUICK = {
    "color": {},
    "segmentation": {"algorithms": "auto li"},
    "border-selection": {"trees": 5, "approximate_jaccard": 0.8},
    "milia": {},
    "embedding": {},
}
EVERY_METHOD = [
    pytest.param(name, marks=[pytest.mark.deployment] * (name == "embedding")) for name in methods.STARTABLE
]


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_every_method_runs_repeats_reports_and_exports(method, db, client):
    study = making.filled_study(8)
    first = run(freeze(study, splits=2), method, **QUICK[method])
    assert 0 <= first.headline <= 1 and not first.batch.jobs.exclude(output=None).exists()
    again = runs.repeat_run(user=None, run=first)
    assert finished(again, again.batch).identical
    assert Embedding.objects.count() == (8 if method == "embedding" else 0)

    client.force_login(making.member(study, "analyst"))
    image = f"{first.get_absolute_url()}images/{study.images.first().code}/"
    for url in (first.get_absolute_url(), image, f"{image}overlay.jpg", f"/studies/pilot/new-run/?clone={first}"):
        assert client.get(url).status_code == 200
    assert compare([(first, None), (again, None)]).rows[0].difference.mean == 0

    with zipfile.ZipFile(io.BytesIO(making.exported(study, "report", "zip", run=first))) as report:
        files = {name: report.read(name) for name in report.namelist()}
    sums = dict(reversed(line.split("  ")) for line in files.pop("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    assert all(row["meaning"] for row in making.parsed(files["data/codebook.csv"].decode()))
    page = files["report.html"].decode()
    assert page.count('src="data:image/svg') == page.count("src=") == sum(name.endswith(".png") for name in files) > 0
    assert "Flow of images" in page and "href=" not in page
    assert not any(
        b"photo1" in content or b"chart1" in content for name, content in files.items() if name.startswith("data/")
    )


@pytest.mark.parametrize("method", [name for name in EVERY_METHOD if name.values[0] in ("color", "milia", "embedding")])
def test_with_shuffled_labels_every_classifier_scores_about_a_half(method, empty_study):
    """Each patient has two near-identical photos, so a split or a fit that leaked would score close to 1."""
    random, files, listed = np.random.default_rng(0), {}, [["image", "patient", "dx"]]
    for patient, label in enumerate(random.permutation(["mel", "nv"] * 24)):
        rgb, mask = making.lesion(patient, ("melanoma", "nevus", "seborrheic keratosis")[patient % 3])
        for view, flip in enumerate((np.asarray, np.fliplr)):
            name = f"{patient}-{view}"
            files |= {f"{name}.png": encoded(flip(rgb)), f"{name}_mask.png": encoded(flip(mask))}
            files[f"{name}_attribute_milia_like_cyst.png"] = encoded(making.disk(14) & (label == "mel"))
            listed.append([name, patient, label])
    ingest(empty_study, files | {"t.csv": table(*listed)})
    few = {"area_percents": [100], "offset_area_percents": [], "training_percents": []} if method == "color" else {}
    assert run(freeze(empty_study, splits=12), method, **few).headline == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("colour", {}, "The methods are color"),
        ("color", {"k": 1}, "no parameter 'k'. The parameters are area_percents"),
        ("color", {"min_bin_share": "nan"}, "min_bin_share: Enter a number"),
        ("color", {"area_percents": "50,101"}, "less than or equal to 100"),
        ("segmentation", {"algorithms": "unet"}, "no borders named 'unet'"),
        ("border-selection", {"grades": "people"}, "has a consensus grade"),
        ("milia", {"marks": "trained"}, "has cyst marks"),
        ("embedding", {}, r'pip install ".\[embedding\]"'),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_once(db, method, parameters, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(Refusal, match=message):
        runs.start_run(user=None, cohort=freeze(making.filled_study(6)), method=method, parameters=parameters)
    assert not Run.objects.exists()


def test_cysts_speak_for_keratosis_whichever_class_it_is(empty_study):
    files, listed = {}, [["image", "dx"]]
    for n, diagnosis in enumerate(["seborrheic keratosis", "melanoma"] * 3):
        files[f"{n}.png"], files[f"{n}_mask.png"] = map(encoded, making.lesion(n, diagnosis, (384, 512)))
        listed.append([n, diagnosis])
    ingest(empty_study, files | {"t.csv": table(*listed)})
    scores = []
    for positive, negative in (("sk", "mel"), ("mel", "sk")):
        done = run(freeze(empty_study, positive, positive=(positive,), negative=(negative,)), "milia")
        assert done.headline == 1
        scores.append(rows(empty_study, "features", run=done, features=["milia_score"]))
    assert scores[0] == scores[1]


def test_a_sweep_starts_all_its_runs_or_none(cohort):
    options = {"user": None, "cohort": cohort, "method": "color", "name": "", "parameters": {}, "key": "bin_width"}
    with pytest.raises(Refusal):
        runs.sweep(values=[8, 1], **options)
    assert not Run.objects.exists()
    assert [started.parameters["bin_width"] for started in runs.sweep(values=["8", 16], **options)] == [8, 16]


def test_the_color_study_runs_on_a_collection_with_no_masks(empty_study):
    files = {name: content for name, content in making.study_files(6).items() if "mask" not in name}
    ingest(empty_study, files | {"blank.png": encoded(np.full((64, 64, 3), 180, np.uint8))})
    finished(empty_study, candidates.compute_borders(user=None, study=empty_study))
    finished(empty_study, candidates.compute_borders(user=None, study=empty_study))
    assert Border.objects.count() == 7 * 19
    assert Border.objects.get(name="auto", area=None).reason == "the image is blank"
    assert run(freeze(empty_study, borders="auto"), training_percents=[]).results.count() == 6


def test_a_missing_border_scores_0_and_stays_in_the_mean_and_the_run_is_pinned(study):
    files = making.study_files()
    ingest(study, {f"photo{n}_mask.png": files[f"photo{n}_mask.png"] for n in range(12)}, borders="unet")
    first = run(freeze(study, positive=(), negative=()), "segmentation", algorithms="unet")
    assert (
        sorted(float(row["value"]) for row in rows(study, "features", run=first, features=["dice"]))
        == [0] * 4 + [1] * 12
    )
    assert RunContext(first).method.report(RunContext(first), {})[0].rows[0][1] == "0.750"
    ingest(study, {"photo15_mask.png": files["photo15_mask.png"]}, borders="unet")
    again = runs.repeat_run(user=None, run=first)
    assert finished(again, again.batch).identical


def test_peoples_grades_train_a_selector_that_the_study_adopts(db):
    study = making.filled_study(8)
    finished(study, candidates.compute_borders(user=None, study=study))
    given = [
        [f"photo{n}", name, "rater", value]
        for n in range(8)
        for name, value in (("li", 2), ("shanbhag", 0), ("otsu", "cannot"))
    ]
    ingest(study, {"g.csv": table(["image", "method", "grader", "grade"], *given)})
    trained = run(freeze(study), "border-selection", trees=20, cases=[3])
    assert (trained.parameters["grades"], trained.parameters["algorithms"]) == ("people", ["li", "shanbhag"])
    rates = {row["algorithm"]: float(row["test_good_enough"]) for row in rows(study, "metrics", run=trained)}
    assert rates == {"selector": 1, "best possible": 1, "li": 1, "shanbhag": 0}
    assert compare([(trained, None), (trained, 3)]).rows[0].difference.mean == -1
    finished(study, candidates.adopt_selector(user=None, study=study, run=trained))
    scored = run(trained.cohort, "segmentation", algorithms="auto")
    assert {row["images"] for row in rows(study, "metrics", run=scored)} == {"used in training"}
    assert {border.started_from.name for border in Border.objects.filter(name="auto").order_by("-pk")[:8]} == {"li"}


def scores_of(cohort, score, name):
    members = list(cohort.members.order_by("pk"))
    listed = [
        [s.number, m.code, value]
        for s in cohort.splits.all()
        for m in members
        if m.code in s.test and (value := score(m)) is not None
    ]
    started = import_scores(user=None, cohort=cohort, name=name, table=table(["split", "image", "score"], *listed))
    return finished(started, started.batch)


def test_uploaded_scores_make_a_run_that_is_compared_on_shared_images(study, cohort):
    perfect, skipped = scores_of(cohort, lambda member: int(member.label), "perfect"), cohort.splits.first().test[0]
    constant = scores_of(cohort, lambda member: None if member.code == skipped else 0.2, "constant")
    elsewhere = scores_of(freeze(study, "other", seed=1), lambda member: 1, "elsewhere")
    assert (perfect.headline, rows(study, "metrics", run=perfect)[0]["test_sensitivity"]) == (1, "1.0")
    paired, unpaired, size, site = compare([(perfect, None), (constant, None), (elsewhere, None)]).rows
    assert (paired.difference.mean, paired.dropped, paired.splits) == (-0.5, 1, 3)
    assert "different splits" in unpaired.not_paired and unpaired.difference is None
    assert (size.label, site.label) == ("Lesion size alone", "Site alone") and paired.holm_p is None


def test_scores_that_miss_a_class_are_refused(cohort):
    with pytest.raises(Refusal, match="test side of split 1"):
        scores_of(cohort, lambda member: 1 if member.label else None, "half")
    assert not Run.objects.exists()


def test_scores_that_are_no_probabilities_need_a_threshold(cohort):
    with pytest.raises(Refusal, match="give a threshold"):
        scores_of(cohort, lambda member: member.metadata["age"], "ages")
