"""Percent melanoma color and the color clustering ratio, under many labellings at once.

Only the labels differ between splits. So a lesion becomes one row of bits per labelling, 64 pixels
to a word, and every count in the two features is a population count of ANDed rows.
"""

from collections.abc import Sequence

import numpy as np

from analysis.arrays import Array, Floats, Integers, Mask
from analysis.color.regions import Layers

FEATURES = ("percent_melanoma_color", "color_clustering_ratio")


def color_features(
    bins: Integers, mask: Mask, labellings: Array, wanted: Sequence[tuple[slice, int, int]]
) -> list[Floats]:
    """Both features, as (labellings, 2), for each (rows of `labellings`, offset percent, area percent).

    `labellings` is uint8 (n, bins / 8): `np.packbits` of which bins are melanoma-colored.
    """
    _rows, columns = mask.shape
    row_words = columns // 64 + 1  # at least one spare column, so that neighbors never wrap to the next row
    margin = ((0, 1), (0, row_words * 64 - columns))
    hits = melanoma_bits(np.pad(bins, margin, mode="edge"), labellings)
    layers = Layers(mask)
    results = []
    for chosen, offset_percent, area_percent in wanted:
        region = to_words(np.pad(layers.region(offset_percent, area_percent), margin))
        hit = hits[chosen] & region
        count = population(hit)
        alike = 2 * sum(population(hit & neighbor) for neighbor in later_neighbors(hit, row_words))
        # Eight neighbors each, less those outside the region, which only the region's rim has.
        outside = ~np.array([*later_neighbors(region, row_words), *earlier_neighbors(region, row_words)]) & region
        rim = np.flatnonzero(outside.any(axis=0))
        neighbors = 8 * count - population(hit[:, None, rim] & outside[:, rim]).sum(axis=1)
        percent = 100 * count / max(int(population(region)), 1)
        results.append(np.column_stack([percent, alike / np.maximum(neighbors, 1)]))
    return results


def melanoma_bits(bins: Integers, labellings: Array) -> Array:
    """uint64 (labellings, words): which pixels are melanoma-colored under each labelling."""
    pixels = bins.ravel().astype(np.intp)
    used = np.zeros(labellings.shape[1] * 8, bool)
    used[pixels] = True
    found = np.flatnonzero(used)
    position = np.empty(len(used), np.intp)
    position[found] = np.arange(len(found))
    pixels = position.take(pixels)
    flags = labellings[:, found >> 3] & (128 >> (found & 7)).astype(np.uint8)
    bits = np.empty((len(labellings), len(pixels) // 64), np.uint64)
    for group, table in enumerate(np.packbits(flags, axis=0)):
        eight = table.take(pixels)
        for index in range(group * 8, min(group * 8 + 8, len(labellings))):
            bits[index] = to_words(eight & (128 >> index % 8))
    return bits


def to_words(flags: Array) -> Array:
    return np.packbits(flags, bitorder="little").view("<u8")


def population(words: Array) -> Integers:
    return np.bitwise_count(words).sum(axis=-1, dtype=np.int32)


def slide(words: Array, count: int) -> Array:
    """At each position, the word `count` places later (or earlier), and zeros past the ends."""
    moved = np.zeros_like(words)
    if count > 0:
        moved[..., :-count] = words[..., count:]
    else:
        moved[..., -count:] = words[..., :count]
    return moved


def east(words: Array) -> Array:
    return (words >> 1) | (slide(words, 1) << 63)


def west(words: Array) -> Array:
    return (words << 1) | (slide(words, -1) >> 63)


def later_neighbors(words: Array, row_words: int) -> list[Array]:
    below = slide(words, row_words)
    return [east(words), west(below), below, east(below)]


def earlier_neighbors(words: Array, row_words: int) -> list[Array]:
    above = slide(words, -row_words)
    return [west(words), west(above), above, east(above)]
