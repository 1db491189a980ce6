"""A run's scores as readers see them, and are compared with them."""

from typing import Any, NamedTuple

import numpy as np

from analysis.evaluation.cases import mean_over_splits
from studies.core.errors import Refusal
from studies.models import Run
from studies.runs import summaries
from studies.runs.comparison import chosen_series
from studies.runs.context import RunContext


class Score(NamedTuple):
    value: float
    threshold: float


def can_aid_readers(context: RunContext[Any]) -> bool:
    return bool(context.run.digest) and context.run.cohort.has_two_classes and not context.method.image_score


def held_out_scores(run: Run) -> dict[int, Score]:
    """By image: its mean over the splits that tested it. One that none tested has no score."""
    context: RunContext[Any] = RunContext(run)
    if not can_aid_readers(context):
        raise Refusal(f"{run} is no finished run that scores two classes.")
    series = chosen_series(context, None)
    values = summaries.scores_of(context, series).values
    tested = ~np.isnan(values)
    cuts = np.broadcast_to(summaries.thresholds_of(series)[:, None], values.shape)
    means = zip(context.members, *(mean_over_splits(own, tested)[0].tolist() for own in (values, cuts)), strict=True)
    return {member.image_id: Score(value, cut) for member, value, cut in means if not np.isnan(value)}
