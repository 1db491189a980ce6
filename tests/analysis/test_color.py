import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.color.features import color_features
from analysis.color.histogram import BENIGN, MELANOMA, Extrapolation, extrapolate
from analysis.color.regions import Layers
from analysis.color.skin import SkinRule, surrounding_skin
from tests.analysis import literal_color as literal

SEEDS = st.integers(0, 10**6)


def random_mask(random, shape):
    mask = random.random(shape) < random.choice([0.02, 0.5, 0.97, 1.0])
    mask[tuple(random.integers(shape))] = True
    return mask


@given(
    SEEDS,
    st.integers(1, 12),
    st.sampled_from([1, 2, 63, 64, 65, 128]),
    st.sampled_from([0, 10, 60]),
    st.integers(1, 100),
)
def test_features_equal_the_literal_ones_across_word_boundaries(seed, rows, columns, offset, area):
    random = np.random.default_rng(seed)
    mask, bins = random_mask(random, (rows, columns)), random.integers(0, 16, (rows, columns))
    tables = random.random((11, 16)) < 0.6
    found = color_features(bins, mask, np.packbits(tables, axis=1), [(slice(2, 11), offset, area)])[0]
    inside = literal.region(mask, offset, area)
    assert set(literal.pixels(Layers(mask).region(offset, area))) == inside
    assert found.tolist() == [list(literal.features(bins, dict(enumerate(table)), inside)) for table in tables[2:]]


@given(SEEDS, st.sampled_from([(255, 255, 255), (80, 255, 255), (45, 45, 45), (30, 30, 30)]))
def test_skin_equals_the_literal_one(seed, brightest):
    random = np.random.default_rng(seed)
    rgb, mask = random.integers(0, brightest, (20, 24, 3)).astype(np.uint8), random_mask(random, (20, 24))
    skin = surrounding_skin(rgb, mask, SkinRule())
    assert (skin and skin.color) == literal.skin(rgb, mask)


def test_blue_skin_falls_back_to_lit_pixels_and_says_so():
    rgb, mask = np.full((8, 8, 3), (100, 120, 200), np.uint8), np.eye(8, dtype=bool)
    skin = surrounding_skin(rgb, mask, SkinRule())
    assert (skin.color, skin.from_lit_pixels) == ((100, 120, 200), True)


@pytest.mark.parametrize("label", [MELANOMA, BENIGN])
def test_a_lone_label_spreads_one_bin_a_round_and_stops_at_the_cube(label):
    labels = np.zeros((20, 20, 20), np.int8)
    labels[1, 10, 10] = label
    assert (extrapolate(labels, Extrapolation(rounds=3)) == label).sum() == 5 * 7 * 7
