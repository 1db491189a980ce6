import cv2
import numpy as np
import pytest
import SimpleITK
from sklearn.ensemble import RandomForestClassifier

from analysis.borders import contours, rag, thresholds
from analysis.borders.candidates import all_candidates, automatic, segment, selector_choice
from analysis.borders.contract import check_segmenter
from analysis.borders.features import FEATURES, PAPER_FEATURES, BorderMeasurer, with_size
from analysis.borders.scene import Scene
from analysis.borders.segmenters import BUILT_IN, THIRTEEN
from analysis.borders.selector import Selector
from analysis.borders.shipped import MODELS, trained_on
from analysis.evaluation.overlap import overlap_scores
from analysis.synthetic import add_hair
from tests.making import disk, lesion

SHAPE = (384, 512)


def jaccard(candidate, truth):
    return overlap_scores(candidate.mask, truth)["jaccard"]


@pytest.fixture(scope="module")
def cluttered():
    rgb, truth = lesion(3, "nevus", SHAPE)
    rgb = rgb.copy()
    add_hair(rgb, np.random.default_rng(0), 12)
    for x in range(120, 400, 20):
        cv2.line(rgb, (x, 355), (x, 380), (20, 20, 20), 2)
    cv2.circle(rgb, (430, 110), 22, (90, 60, 150), cv2.FILLED)
    cv2.circle(rgb, (250, 190), 14, (255, 255, 255), 1)
    rgb[~disk(290, SHAPE)] = rgb[:, :10] = 4
    return Scene(rgb), truth


def test_the_paper_has_13_segmenters_and_57_features():
    assert (len(THIRTEEN), len(PAPER_FEATURES)) == (13, 57)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_segmenter_keeps_the_contract(name):
    check_segmenter(BUILT_IN[name])


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_segmenter_copes_with_hair_ruler_ink_bubble_and_dark_corners(name, cluttered):
    scene, truth = cluttered
    found = segment(scene, BUILT_IN[name])
    assert (found.mask.shape, found.mask.dtype) == (SHAPE, bool)
    assert not found.mask[0, 0] and not found.mask[110, 430]
    assert overlap_scores(found.mask, truth)["precision"] > 0.6
    assert jaccard(found, truth) > 0.5 or name == "shanbhag"  # its threshold finds only the dark core here
    assert (segment(Scene(scene.rgb), BUILT_IN[name]).mask == found.mask).all()


@pytest.mark.parametrize("find", [automatic, selector_choice])
def test_auto_on_clutter_and_on_a_lesion_that_fills_the_frame(cluttered, find):
    assert jaccard(find(Scene(cluttered[0].rgb)), cluttered[1]) > 0.8
    rgb, truth = lesion(3, "nevus", SHAPE)
    x, y, width, height = cv2.boundingRect(truth.view(np.uint8))
    box = slice(y, y + height), slice(x, x + width)
    assert jaccard(find(Scene(rgb[box].copy())), truth[box]) > 0.75


ODD_IMAGES = {
    "blank": np.full((100, 120, 3), 200, np.uint8),
    "black": np.zeros((100, 120, 3), np.uint8),
    "one pixel": np.full((1, 1, 3), 90, np.uint8),
    "a strip": lesion(1, "nevus", SHAPE)[0][175:209].repeat(2, axis=1),
    "gray": lesion(1)[0][..., 1:2].repeat(3, axis=2),
    "noise": np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8),
    "two tones": np.where(np.arange(64)[:, None, None] < 32, 0, np.full((64, 64, 3), 255)).astype(np.uint8),
    "bright spot on black": np.where(disk(5)[..., None], np.uint8([255, 0, 0]), 0).astype(np.uint8),
}
NO_BORDER = {"blank": "is blank", "black": "is black", "one pixel": "under 32 pixels"}


@pytest.mark.parametrize("name", ODD_IMAGES)
def test_an_odd_image_gives_a_border_or_a_reason(name):
    for candidate in all_candidates(Scene(ODD_IMAGES[name])).values():
        assert candidate.reason if candidate.mask is None else len(candidate.features) == len(FEATURES)
    best = selector_choice(Scene(ODD_IMAGES[name]))
    if name in NO_BORDER:
        assert best.mask is None and NO_BORDER[name] in best.reason
    else:
        assert best.mask.shape == ODD_IMAGES[name].shape[:2] and best.mask.any() and not best.reason


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (thresholds.huang_level, SimpleITK.HuangThresholdImageFilter),
        (thresholds.shanbhag_level, SimpleITK.ShanbhagThresholdImageFilter),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_thresholds_equal_simpleitks(ours, theirs, seed):
    blue, reference = lesion(seed, "nevus", SHAPE)[0][..., 2].copy(), theirs()
    reference.SetNumberOfHistogramBins(256)
    reference.Execute(SimpleITK.GetImageFromArray(blue))
    assert ours(np.bincount(blue.ravel(), minlength=256)) == pytest.approx(reference.GetThreshold(), abs=1)


def test_the_geodesic_contour_moves_onto_an_edge_and_stays():
    truth = disk(25)
    found = contours.geodesic_contour(np.where(truth, 60, 200).astype(np.float32), disk(31))
    assert overlap_scores(found, truth)["jaccard"] > 0.9  # from 0.65; a pixel all around is 0.08


def test_fisher_distance_on_paper():
    # L values 0, 2 against 10, 14: means 1 and 12, variances 1 and 4. (2 + 2) × 121 / (2 × 1 + 2 × 4).
    assert rag.fisher_distance([2, 2, 0, 0, 4], [2, 24, 0, 0, 296]) == pytest.approx(48.4)
    assert rag.fisher_distance([2, 2, 0, 0, 2], [2, 8, 0, 0, 32]) == 9
    assert [rag.median_size(*shape) for shape in ((512, 768), (768, 1024), (450, 600))] == [5, 7, 5]


def test_rag_keeps_a_second_smaller_lesion():
    truth = disk(45, SHAPE) | disk(28, SHAPE, (290, 420))
    noise = np.random.default_rng(0).integers(0, 12, (*SHAPE, 3))
    rgb = (np.where(truth[..., None], (110, 70, 50), (220, 170, 150)) + noise).astype(np.uint8)
    found = segment(Scene(rgb), BUILT_IN["rag"]).mask
    assert (found[192, 256], found[290, 420], found[245, 345]) == (True, True, False)


def test_features_of_a_square_on_paper():
    rgb, mask = np.full((768, 1024, 3), 200, np.uint8), np.zeros((768, 1024), bool)
    mask[300:400, 400:500] = True
    rgb[mask], rgb[:60, :60] = (100, 50, 20), 0
    measured = BorderMeasurer(rgb).measure(mask)
    found = dict(zip(PAPER_FEATURES, with_size(measured, 5.0), strict=True))
    assert [found[name] for name in ("centroid_x", "centroid_y", "area", "perimeter")] == [449.5, 349.5, 10000, 396]
    assert found["size_ratio"] == pytest.approx(5 / (2 * (10000 / np.pi) ** 0.5))
    assert (found["outside_red_mean"], found["outside_red_sd"]) == (200, 0)  # the dark corner is left out
    assert (found["inside_green_mean"], found["rim_difference_blue_mean"]) == (50, 180)
    assert np.isnan(measured).sum() == 2
    assert not BorderMeasurer(rgb).measure(np.ones_like(mask))[17:25].any()  # no outside


def test_a_stored_forest_predicts_as_scikit_learn_does():
    random = np.random.default_rng(0)
    features = np.where(random.random((300, 6)) < 0.2, np.nan, random.normal(size=(300, 6)))
    forest = RandomForestClassifier(20, random_state=0).fit(features[:200], np.nan_to_num(features[:200, 0]) > 0.2)
    stored = Selector.from_bytes(Selector.from_forest(forest, ["li"]).to_bytes())
    assert stored.predict(features[200:]) == pytest.approx(forest.predict_proba(features[200:])[:, 1], abs=1e-6)


def test_the_shipped_models_are_small_and_know_their_training_images():
    assert sum(len(file.read_bytes()) for file in MODELS.iterdir()) <= 10_000_000
    assert trained_on("ISIC_0000001_downsampled", "") and not trained_on("ISIC_0024333", "0" * 64)


def test_a_fainter_lesion_has_more_doubt():
    rgb = lesion(3, "nevus", SHAPE)[0]
    faint = cv2.addWeighted(cv2.GaussianBlur(rgb, (0, 0), 25), 0.2, np.full_like(rgb, rgb[20, 250]), 0.8, 0)
    assert 0 < Scene(rgb).look.doubt < 0.3 < Scene(faint).look.doubt <= 1
