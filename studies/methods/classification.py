"""What all methods that classify images share: their metrics, and the baselines set beside them."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.evaluation.classification import auc, split_metrics
from studies.methods.context import RunContext, Series, Sides

BASELINES = {"size": "lesion size alone", "site": "site alone"}


@dataclass(frozen=True)
class Scores:
    """A series with every member's value in every split."""

    series: Series
    values: dict[int, Floats]


def scores_of(context: RunContext, series: Series) -> Scores:
    return Scores(series, {s.number: context.column(s.number, series.setting, series.feature) for s in context.splits})


def score_split(context: RunContext, values: Floats, sides: Sides) -> dict[str, float | None]:
    context.require_both_classes(sides)
    return split_metrics(values, context.positive, sides.train, sides.test)


def baseline_values(context: RunContext, name: str, sides: Sides) -> Floats:
    positive, train = context.positive, sides.train
    if name == "size":
        share = np.array(
            [m.metadata["border_area"] / m.metadata["width"] / m.metadata["height"] for m in context.members]
        )
        return share if (auc(share[train], positive[train]) or 0) >= 0.5 else -share
    # A site scores its share of positives on the training side, and an unseen site the overall share.
    site = np.unique(context.metadata("site"), return_inverse=True)[1]
    overall = positive[train].mean()
    return ((np.bincount(site, positive & train) + overall) / (np.bincount(site, train) + 1))[site]


def baseline(context: RunContext, name: str) -> Scores:
    """Computed from the frozen cohort whenever it is wanted, on the images that the run scored."""
    usable = [s for s in context.splits if len(np.unique(context.positive[s.train])) == 2]
    values = {sides.number: baseline_values(context, name, sides) for sides in usable}
    main, scores = context.method.main_series(context), {}
    for number, train, test in usable:
        scored = test & ~np.isnan(context.column(number, main.setting, main.feature)) if main else test
        scores[number] = split_metrics(values[number], context.positive, train, scored)
        values[number] = np.where(scored | train, values[number], np.nan)
    return Scores(Series(-1, {}, BASELINES[name], {s.number: scores.get(s.number, {}) for s in context.splits}), values)
