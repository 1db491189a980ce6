"""Several readers on the same cases: Obuchowski and Rockette's test, with Hillis's degrees of freedom.

Readers and cases are both random. Covariances come from leaving out one group of cases at a time.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from analysis.arrays import Flags, Floats, Integers
from analysis.evaluation.intervals import critical_value


@dataclass(frozen=True)
class Contrast:
    value: float
    readers: int
    low: float | None = None
    high: float | None = None
    f: float | None = None
    df: float | None = None
    p: float | None = None


def wins(ratings: Floats, others: Floats) -> Floats:
    """For each rating, how many of the others lie below it. A tie counts half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, ratings, "left") + np.searchsorted(ordered, ratings, "right")) / 2


def jackknifed_auc(ratings: Floats, positive: Flags, groups: Integers) -> Floats:
    """The AUC, and then the AUC without each group. A missing rating is NaN, and is left out."""
    count = groups.max() + 1
    rated = ~np.isnan(ratings)
    high = rated & positive
    low = rated & ~positive
    won = wins(ratings[high], ratings[low])
    lost = high.sum() - wins(ratings[low], ratings[high])
    taken = np.bincount(groups[high], won, count) + np.bincount(groups[low], lost, count)
    highs, lows = (np.bincount(groups[side], minlength=count) for side in (high, low))
    for group in np.flatnonzero(highs * lows):  # their pairs with each other were taken twice
        taken[group] -= wins(ratings[high & (groups == group)], ratings[low & (groups == group)]).sum()
    pairs = np.append(high.sum() * low.sum(), (high.sum() - highs) * (low.sum() - lows))
    return (won.sum() - np.append(0, taken)) / np.where(pairs > 0, pairs, np.nan)


def contrast(first: Floats, second: Floats | None, positive: Flags, groups: Integers) -> Contrast | None:
    """The readers' mean AUC by `first`, less that by `second` on the cases that they rated in both.

    Ratings are (readers, cases). A reader who rated under two groups of either class is left out.
    """
    if second is not None:
        first, second = np.where(np.isnan(first + second), np.nan, [first, second])
    if not (rated := ~np.isnan(first).all(axis=0)).any():
        return None
    positive = positive[rated]
    groups = np.unique(groups[rated], return_inverse=True)[1]
    aucs = np.array([jackknifed_auc(own[rated], positive, groups) for own in first])
    if second is not None:
        aucs -= [jackknifed_auc(own[rated], positive, groups) for own in second]
    aucs = aucs[np.isfinite(aucs).all(axis=1)]
    if (readers := len(aucs)) < 2:
        return Contrast(float(aucs[0, 0]), 1) if readers else None
    value = float(aucs[:, 0].mean())
    count = aucs.shape[1] - 1
    covariances = np.cov(aucs[:, 1:]) * (count - 1) ** 2 / count
    between = aucs[:, 0].var(ddof=1) / readers
    variance = between + max(covariances[~np.eye(readers, dtype=bool)].mean(), 0)
    if variance < 1e-20:
        return Contrast(value, readers)
    df = float(min((readers - 1) * (variance / max(between, 1e-20)) ** 2, 1e9))
    margin = critical_value(df) * float(np.sqrt(variance))
    f = float(value**2 / variance)
    low = max(value - margin, 0 if second is None else -1)
    high = min(value + margin, 1)
    return Contrast(value, readers, low, high, f, df, float(scipy.special.fdtrc(1, df, f)))
