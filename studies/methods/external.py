"""Scores from a model that ran elsewhere. `studies.services.external_scores` makes these runs."""

from dataclasses import dataclass

import numpy as np

from analysis.evaluation.classification import split_metrics
from studies.jobs.pipeline import Save, Stage
from studies.methods.context import Column, RunContext
from studies.methods.method import Method
from studies.methods.parameters import parameter
from studies.reports.classification import single_score_sections


@dataclass(frozen=True)
class Parameters:
    threshold: float = parameter(0.5, "Used in splits whose training side has no scores to choose a threshold on.")


def score(context: RunContext, _: None) -> Save:
    by_split = {}
    for sides in context.splits:
        values = context.matrix[:, sides.number - 1]
        values[:] = [result.inputs.get(str(sides.number), np.nan) for result in context.results]
        train, test = sides.train & ~np.isnan(values), sides.test & ~np.isnan(values)
        fixed = None if len(np.unique(context.positive[train])) == 2 else np.array([context.parameters.threshold])
        scores = split_metrics(values, context.positive, train, test, fixed)
        by_split[sides.number] = scores | {"test_unscored": int(sides.test.sum() - test.sum())}
    return context.save_matrix(context.metric_rows([({}, "score", by_split)]))


def describe(context: RunContext) -> str:
    return (
        "Scores for each split came from a model that was trained and run elsewhere, so this report cannot vouch that"
        " it saw the training sides only. Where training-side scores were given, the threshold was chosen on them"
        f" (sensitivity closest to specificity); otherwise it was {context.parameters.threshold:g}."
    )


METHOD = Method(
    title="Uploaded scores",
    summary="Per-split scores from your own model.",
    parameters=Parameters,
    columns=lambda parameters, splits: [Column(split, {}, "score") for split in splits],
    stages=[Stage("Scoring", score)],
    report=single_score_sections,
    describe=describe,
)
