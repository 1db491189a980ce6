"""A run's scores as readers see them, and are compared with them."""

from typing import Any, NamedTuple

import numpy as np

from analysis.arrays import Floats
from analysis.evaluation.cases import mean_over_splits
from studies.core.errors import Refusal
from studies.models import Run
from studies.runs import summaries
from studies.runs.comparison import chosen_series
from studies.runs.context import RunContext
from studies.runs.many_classes import SCORE, series_of
from studies.runs.series import Series


class Score(NamedTuple):
    value: float  # for the positive class, or with more classes for the one that is called
    threshold: float | None
    call: int  # the class's place in the run's cohort


def can_aid_readers(context: RunContext[Any]) -> bool:
    is_classifier = context.many_classes or (context.run.cohort.has_two_classes and not context.method.image_score)
    return bool(context.run.digest) and is_classifier


def held_out_scores(run: Run) -> dict[int, Score]:
    """Average each image's scores over the splits that tested it. An image that none tested has no score."""
    context: RunContext[Any] = RunContext(run)
    if not can_aid_readers(context):
        raise Refusal(f"{run} is no finished run that tells classes apart.")

    def mean(series: Series, values: Floats | None = None) -> Floats:
        scores = summaries.scores_of(context, series).values
        averaged = scores if values is None else np.broadcast_to(values[:, None], scores.shape)
        return mean_over_splits(averaged, ~np.isnan(scores))[0]

    if context.many_classes:
        by_class = np.array([mean(series_of(SCORE, len(context.splits), **{"class": n})) for n in run.cohort.classes])
        scores = [Score(float(column.max()), None, int(column.argmax())) for column in by_class.T]
    else:
        series = chosen_series(context, None)
        pairs = zip(mean(series).tolist(), mean(series, summaries.thresholds_of(series)).tolist(), strict=True)
        scores = [Score(value, threshold, int(value < threshold)) for value, threshold in pairs]
    by_member = zip(context.members, scores, strict=True)
    return {member.image_id: score for member, score in by_member if not np.isnan(score.value)}
