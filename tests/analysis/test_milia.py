import cv2
import numpy as np
import pytest

from analysis.milia.detection import detect
from analysis.milia.features import FEATURES, rise_time, shape_analysis
from analysis.milia.scores import nearest_mark, untrained_image_score
from analysis.milia.settings import Settings
from analysis.milia.templates import correlations
from tests.making import disk

SHAPE = (768, 1024)
STARS = np.array([[400, 300], [600, 420], [520, 500]])


@pytest.fixture(scope="module")
def starry():
    rows, columns = np.indices(SHAPE)
    light = np.random.default_rng(0).normal(0, 1.5, SHAPE)
    for (x, y), radius in zip(STARS, (3, 4, 6), strict=True):
        light += 80 / (1 + (np.hypot(rows - y, columns - x) / radius) ** 3)
    return (np.array([120, 85, 60]) + light[..., None]).astype(np.uint8), disk(300, SHAPE)


def found_stars(detection, scale=1):
    return (nearest_mark(STARS * scale, detection.places, SHAPE) >= 0).tolist()


def test_stars_are_found_and_larger_ones_get_larger_templates(starry):
    found = detect(*starry, Settings())
    sizes = found.features[nearest_mark(STARS, found.places, SHAPE), FEATURES.index("star_size")]
    assert len(found.places) == 3 and sizes[0] < sizes[2]
    assert np.isfinite(found.features).all() and untrained_image_score(found.features) > 0.7
    assert [len(left) for left in found.stages.values()] == sorted(
        (len(left) for left in found.stages.values()), reverse=True
    )


def test_a_smaller_image_is_resampled_and_places_come_back_in_its_frame(starry):
    small = cv2.resize(starry[0], (512, 384), interpolation=cv2.INTER_AREA)
    assert found_stars(detect(small, starry[1][::2, ::2].copy(), Settings()), 0.5) == [True] * 3


def test_a_bubble_is_no_candidate_and_a_drawn_hair_mask_overrides(starry):
    rgb = cv2.circle(starry[0].copy(), (450, 400), 3, (255, 255, 255), cv2.FILLED)
    found = detect(rgb, starry[1], Settings(), hair=disk(25, SHAPE, (300, 400)))
    assert (len(found.places), found_stars(found)) == (2, [False, True, True])


def test_skin_between_crossing_hairs_is_no_star(starry):
    rgb = starry[0].copy()
    for offset in (0, 9):
        cv2.line(rgb, (300, 380 + offset), (700, 380 + offset), (20, 10, 5), 3)
        cv2.line(rgb, (470 + offset, 200), (470 + offset, 600), (20, 10, 5), 3)
    assert len(detect(rgb, starry[1], Settings()).places) == 3


@pytest.mark.parametrize("shape", [(1, 1), (40, 3), (300, 400)])
def test_a_flat_image_has_no_candidates(shape):
    found = detect(np.full((*shape, 3), 99, np.uint8), np.ones(shape, bool), Settings())
    assert found.features.shape == (0, len(FEATURES)) and untrained_image_score(found.features) == 0


def test_correlations_equal_the_literal_ones_at_every_shift():
    windows = np.random.default_rng(0).random((2, 13, 13), np.float32) / 5 + np.linspace(0, 0.5, 13, dtype=np.float32)
    rows, columns = np.indices((11, 11)).reshape(2, -1) - 5
    template, plane = np.exp(-(rows**2 + columns**2) / (2 * 2.2**2)), np.column_stack([rows, columns])
    plain, leveled = correlations(windows, 11)
    for index, down, across in np.ndindex(2, 3, 3):
        patch = windows[index, down : down + 11, across : across + 11].ravel()
        without_slope = patch - plane @ np.linalg.lstsq(plane, patch)[0]
        assert [plain[index, 3 * down + across], leveled[index, 3 * down + across]] == pytest.approx(
            [np.corrcoef(values, template)[0, 1] for values in (patch, without_slope)], abs=1e-4
        )


@pytest.mark.parametrize(
    ("background", "papers_rule"),
    [
        (lambda x: np.where(abs(x - 400) < 60, 15, 200), {"local_brightness": 1000}),
        (lambda x: np.clip(150 + 5 * (x - 400), 75, 225) - 40 * (x < 300), {"leveled_correlation": 1}),
    ],
    ids=["in a dark part", "on a gradient"],
)
def test_a_star_that_the_papers_rule_alone_loses_is_kept(background, papers_rule):
    rows, columns = np.indices(SHAPE)
    blue = background(columns) + 50 / (1 + (np.hypot(rows - 300, columns - 400) / 3) ** 3)
    image = np.dstack([blue.astype(np.uint8)] * 3), disk(300, SHAPE, (300, 300))
    assert [found_stars(detect(*image, Settings(**rule)))[0] for rule in ({}, papers_rule)] == [True, False]


def test_ten_ragged_candidates_halve_an_untrained_score(starry):
    stars = detect(*starry, Settings()).features
    ragged = np.zeros((10, len(FEATURES)))
    assert untrained_image_score(np.vstack([stars, ragged])) == pytest.approx(untrained_image_score(stars) / 2)


def test_rise_time_and_shape_on_paper():
    assert rise_time(np.linspace(1, 0, 6)) == pytest.approx(4)
    rows, columns = np.indices((23, 23)) - 11
    round_, long = (shape_analysis(np.exp(-((rows / 5) ** 2) - (columns / w) ** 2).astype(np.float32)) for w in (5, 12))
    assert round_[0] > 0.75 and round_[2][6] < 0.3 and long[2][6] > 0.8  # the correlation, then eccentricity
