"""Agreement between two graders whose grades are 0, 1 or 2."""

import numpy as np

from analysis.arrays import Floats, Integers

LEVELS = 3
QUADRATIC = np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)) ** 2
NOMINAL = np.sign(QUADRATIC)


def tables_by_image(first: Integers, second: Integers, images: Integers) -> Integers:
    """(images, 3, 3) counts, with the first grader's grade down the rows."""
    index = np.unique(images, return_inverse=True)[1]
    tables = np.zeros((index.max() + 1, LEVELS, LEVELS), int)
    np.add.at(tables, (index, first, second), 1)
    return tables


def kappa(table: Integers, weights: Integers = QUADRATIC) -> Floats:
    """Cohen's weighted kappa of (..., 3, 3) counts; NaN where both graders only ever gave one and the same grade."""
    expected = table.sum(-1, keepdims=True) * table.sum(-2, keepdims=True) / table.sum((-2, -1), keepdims=True)
    with np.errstate(invalid="ignore"):
        return 1 - (weights * table).sum((-2, -1)) / (weights * expected).sum((-2, -1))


def kappa_interval(
    tables: Integers, weights: Integers = QUADRATIC, resamples: int = 1000
) -> tuple[float, float] | None:
    """A 95% percentile interval. Whole images are resampled, since one image's borders are alike."""
    random, flat = np.random.default_rng(0), tables.reshape(len(tables), -1)
    sums = [
        np.bincount(random.integers(len(flat), size=len(flat)), minlength=len(flat)) @ flat for _ in range(resamples)
    ]
    values = kappa(np.reshape(sums, (-1, LEVELS, LEVELS)), weights)
    if len(tables) < 2 or np.isnan(values).all():
        return None
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)
