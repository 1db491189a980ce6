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


def baseline_values(context: RunContext, name: str, train: Flags) -> Floats:
    positive = context.positive
    if name == "size":
        share = context.lesion_shares
        return share if (auc(share[train], positive[train]) or 0) >= 0.5 else -share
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
    return Scores(Series(-1, {}, BASELINES[name], metrics), np.where(scored, values, np.nan))
