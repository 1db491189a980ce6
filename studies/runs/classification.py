"""What all methods that classify images share: their metrics, and the baselines set beside them."""

import numpy as np

from analysis.arrays import Flags, Floats
from analysis.evaluation.classification import auc, balanced_threshold, midway_threshold, split_metrics
from studies.runs.context import RunContext, Sides
from studies.runs.series import Series
from studies.runs.summaries import Scores, scores_of

BASELINES = {"size": "lesion size alone", "site": "site alone"}
CHANCE = 0.5  # a site baseline can lie below it, since what a test side takes is missing from its training side


def score_split(context: RunContext, values: Floats, sides: Sides) -> dict[str, float | None]:
    """With a threshold chosen on the training side."""
    context.require_both_classes(sides)
    threshold = midway_threshold(values[sides.train], context.positive[sides.train])
    return split_metrics(values, context.positive, sides.train, sides.test, threshold)


def size_values(context: RunContext, known: Flags) -> Floats:
    """Score lesions by their share of the frame, in the direction that does better on the known images."""
    share = context.lesion_shares
    area = auc(share[known], context.positive[known])
    return share if area is None or area >= CHANCE else -share


def baseline_values(context: RunContext, name: str, train: Flags) -> Floats:
    positive = context.positive
    if name == "size":
        return size_values(context, train)
    # A site scores its share of positives on the training side, and an unseen site the overall share.
    site = context.site_numbers
    overall = positive[train].mean()
    return ((np.bincount(site, positive & train) + overall) / (np.bincount(site, train) + 1))[site]


def baseline(context: RunContext, name: str, beside: Series | None = None) -> Scores:
    """Computed from the frozen cohort whenever it is wanted, on the images that the run scored."""
    series = beside or context.method.main_series(context)
    positive = context.positive
    scored = ~np.isnan(scores_of(context, series).values) if series else context.test
    values = np.full(context.test.shape, np.nan)
    metrics = dict[int, dict[str, float | None]]()
    for (number, train, test), own, has_score in zip(context.splits, values, scored, strict=True):
        metrics[number] = {}
        if len(np.unique(positive[train])) == 2 and (name != "size" or context.run.cohort.has_borders):
            own[:] = baseline_values(context, name, train)
            threshold = balanced_threshold(own[train], positive[train])
            metrics[number] = split_metrics(own, positive, train, test & has_score, threshold)
        elif name == "size" and context.run.cohort.has_borders and not train.any():
            # With no training side there is no threshold, and size gets the benefit of its better direction.
            own[:] = size_values(context, has_score)
            metrics[number] = {"test_auc": auc(own[has_score], positive[has_score])}
    return Scores(Series(-1, {}, BASELINES[name], metrics), np.where(scored, values, np.nan))
