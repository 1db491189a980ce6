"""Several readers on the same cases: Obuchowski and Rockette's test, with Hillis's degrees of freedom.

Readers and cases are both random. A figure is computed for each reader, and again on resamples of whole groups of
cases, which tell how the readers' figures vary together. Answers are (readers, cases) arrays, with NaN for no answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import scipy

from analysis.arrays import Flags, Floats, Integers
from analysis.evaluation.intervals import FEWEST_FOR_SYMMETRY, critical_value, wilson

RESAMPLES = 200
FEWEST_STEPS_AGAINST_A_MODEL = 12
# It takes one reader's answers and each case's group, and gives the figure followed by the figure without each group.
Jackknife: TypeAlias = Callable[[Floats, Integers], Floats]


@dataclass(frozen=True)
class Contrast:
    """The readers' mean of a figure, or of a difference. It has no test if there is one reader, or nothing varies."""

    value: float
    readers: int
    low: float | None = None
    high: float | None = None
    f: float | None = None
    df: float | None = None
    p: float | None = None
    first: float | None = None  # of a difference: the two means, over the readings that have both sides
    second: float | None = None


def wins(ratings: Floats, others: Floats) -> Floats:
    """Count, for each rating, the others that lie below it. A tie counts half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, ratings, "left") + np.searchsorted(ordered, ratings, "right")) / 2


def auc_of(positive: Flags) -> Jackknife:
    """Make the jackknife of the area under a rating's ROC curve."""

    def jackknife(ratings: Floats, groups: Integers) -> Floats:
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

    return jackknife


def share_right_of(*strata: Flags) -> Jackknife:
    """Make the jackknife of the share of right calls (1) among the calls (1 or 0), averaged over sets of cases.

    With the positive cases as the only set it is the sensitivity. With a set for each class it is balanced accuracy.
    """

    def within(right: Floats, groups: Integers, stratum: Flags) -> Floats:
        rows = stratum & ~np.isnan(right)
        hits = np.bincount(groups[rows], right[rows], groups.max() + 1)
        calls = np.bincount(groups[rows], minlength=groups.max() + 1)
        left = calls.sum() - np.append(0, calls)
        return (hits.sum() - np.append(0, hits)) / np.where(left > 0, left, np.nan)

    return lambda right, groups: np.mean([within(right, groups, stratum) for stratum in strata], axis=0)


def mean_over_readers(values: Floats, covariances: Floats, units: int, *, is_difference: bool) -> Contrast:
    """Test the mean of the readers' figures. `units` is the number of groups that the covariances rest on."""
    readers = len(values)
    value = float(values.mean())
    if readers < 2:
        return Contrast(value, readers)
    between = values.var(ddof=1) / readers
    variance = between + max(covariances[~np.eye(readers, dtype=bool)].mean(), 0)
    if variance < 1e-20:
        return Contrast(value, readers)
    # Hillis's formula has no upper limit when the readers agree, though the cases are finite.
    df = float(min((readers - 1) * (variance / max(between, 1e-20)) ** 2, max(units - 1, 1)))
    margin = critical_value(df) * float(np.sqrt(variance))
    low = max(value - margin, -1 if is_difference else 0)
    high = min(value + margin, 1)
    if not is_difference and min(value, 1 - value) * units < FEWEST_FOR_SYMMETRY:
        skewed = wilson(value, value * (1 - value) / variance, df)
        low, high = float(skewed.low or 0), float(skewed.high or 1)
    f = float(value**2 / variance)
    return Contrast(value, readers, low, high, f, df, float(scipy.special.fdtrc(1, df, f)))


def with_both_sides(first: Floats, second: Floats) -> Floats:
    """Blank each answer that the other side lacks."""
    return np.where(np.isnan(first + second), np.nan, np.broadcast_arrays(first, second))


def contrast(first: Floats, second: Floats | None, figure: Jackknife, groups: Integers) -> Contrast | None:
    """Compute the readers' mean figure by `first`, less that by `second` on the cases that have both.

    `second` may be one row, such as a model's. A reader is left out who has under two groups of a needed class.
    """
    if not len(groups):
        return None
    groups = np.unique(groups, return_inverse=True)[1]
    sides = [first] if second is None else with_both_sides(first, second)
    by_side = np.array([[figure(answers, groups) for answers in side] for side in sides])
    by_side = by_side[:, np.isfinite(by_side).all(axis=(0, 2))]
    if not by_side.size:
        return None
    figures = by_side[0] if second is None else by_side[0] - by_side[1]
    is_answered = np.bincount(groups, ~np.isnan(sides[0]).all(axis=0)) > 0
    without_each = figures[:, 1:][:, is_answered]
    count = without_each.shape[1]
    covariances = np.atleast_2d(np.cov(without_each)) * (count - 1) ** 2 / count
    units = int((by_side[..., 1:] != by_side[..., :1]).any(axis=(0, 1)).sum())  # sensitivity rests on positives alone
    found = mean_over_readers(figures[:, 0], covariances, units, is_difference=second is not None)
    return found if second is None else with_means(found, by_side[..., 0])


def with_means(found: Contrast, by_side: Floats) -> Contrast:
    first, second = by_side.mean(axis=1).tolist()
    return replace(found, first=first, second=second)


def has_many_steps(ratings: Floats) -> bool:
    """Tell whether the ratings are fine enough for their AUC to be set against that of a model's scores.

    A curve through a few points cuts the corners of the true one, so equally good readers would come out worse.
    """
    tied = 0
    pairs = 0
    for answers in ratings:
        counts = np.unique(answers[~np.isnan(answers)], return_counts=True)[1]
        tied += (counts * (counts - 1)).sum()
        pairs += counts.sum() * (counts.sum() - 1)
    return bool(tied * FEWEST_STEPS_AGAINST_A_MODEL < pairs)


def matched_specificities(called: Floats, scores: Floats, positive: Flags, weights: Floats) -> Floats:
    """Compute one reader's specificity, and the model's at that reader's sensitivity, on the cases that both judged.

    `called` is 1 for a positive call. `weights` is (resamples, cases), and the result is (2, resamples).
    """
    rows = np.flatnonzero(~np.isnan(called + scores))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    ends_of_ties = np.flatnonzero(np.diff(scores[rows], append=-np.inf))
    positives = weights[:, rows] * positive[rows]
    negatives = weights[:, rows] - positives
    hits, alarms = (np.pad(side.cumsum(axis=1)[:, ends_of_ties], ((0, 0), (1, 0))) for side in (positives, negatives))
    # Where the curve is level, any of several specificities goes with the sensitivity: take their middle.
    wanted = np.clip((positives @ called[rows])[:, None] + [-1e-6, 1e-6], 1e-6, hits[:, -1:] - 1e-6)
    model_alarms = np.mean(list(map(np.interp, wanted, hits, alarms)), axis=1).round(4)
    has_both = (hits[:, -1] > 0) & (alarms[:, -1] > 0)
    return 1 - np.array([negatives @ called[rows], model_alarms]) / np.where(has_both, alarms[:, -1], np.nan)


def matched_contrast(called: Floats, scores: Floats, positive: Flags, groups: Integers) -> Contrast | None:
    """Compute the mean of each reader's specificity less the model's at that reader's sensitivity.

    A point on a curve of steps defeats the jackknife, so the covariances come from a bootstrap over groups.
    """
    if not len(groups):
        return None
    groups = np.unique(groups, return_inverse=True)[1]
    count = groups.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), draws])[:, groups]
    usable = [
        calls
        for calls in called
        if all(len(set(groups[~np.isnan(calls + scores) & side])) > 1 for side in (positive, ~positive))
    ]
    if not usable:
        return None
    by_side = np.stack([matched_specificities(calls, scores, positive, weights) for calls in usable], axis=1)
    differences = by_side[0] - by_side[1]
    resampled = np.where(np.isnan(differences), differences[:, :1], differences)[:, 1:]
    units = min(len(set(groups[side])) for side in (positive, ~positive))  # the rarer class places the point
    found = mean_over_readers(differences[:, 0], np.atleast_2d(np.cov(resampled)), units, is_difference=True)
    return with_means(found, by_side[..., 0])
