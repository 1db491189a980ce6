"""A run's main result: its summary, each prediction, and its comparison with other runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from analysis.evaluation.intervals import Difference
from studies.core.errors import Refusal
from studies.exports.query import Query
from studies.exports.run_tables import finished_run
from studies.formats.table import Table, from_rows
from studies.runs import summaries
from studies.runs.comparison import chosen_series, compare
from studies.runs.context import RunContext
from studies.runs.many_classes import CALL, SCORE, series_of
from studies.runs.series import Series

BOUNDS = ("difference", "low", "high", "p")


def result_of(query: Query) -> tuple[RunContext, Series]:
    context: RunContext[Any] = RunContext(finished_run(query))
    return context, chosen_series(context, query.series)


def summary(query: Query) -> Table:
    context, series = result_of(query)
    rows = [
        [own.group, metric, found.value, found.low, found.high, own.cases.count(), series.label]
        for own in summaries.summaries(context, series)
        for metric, found in own.figures.items()
    ]
    numbers = dict.fromkeys(("value", "low", "high"), float)
    return from_rows({"group": str, "metric": str, **numbers, "images": int, "result": str}, rows)


def predictions(query: Query) -> Table:
    context, series = result_of(query)
    if context.method.image_score:
        raise Refusal("Only a run that classifies images has predictions.")
    if context.many_classes:
        return class_predictions(context)
    values = summaries.scores_of(context, series).values
    thresholds = summaries.thresholds_of(series)

    def rows() -> Iterator[list[Any]]:
        for split, row in np.argwhere(~np.isnan(values)).tolist():
            score = float(values[split, row])
            member = context.members[row]
            yield [split + 1, member.code, score, int(score >= thresholds[split]), int(bool(member.label))]

    return from_rows({"split": int, "image": str, "score": float, "call": int, "label": int}, rows())


def class_predictions(context: RunContext[Any]) -> Table:
    names = context.run.cohort.classes
    count = len(context.splits)
    calls = summaries.scores_of(context, series_of(CALL, count)).values
    scores = np.array([summaries.values_of(context, series_of(SCORE, count, **{"class": name})) for name in names])

    def rows() -> Iterator[list[Any]]:
        for split, row in np.argwhere(~np.isnan(calls)).tolist():
            call = int(calls[split, row])
            own = scores[:, split, row].tolist()
            yield [split + 1, context.members[row].code, own[call], names[call], names[context.classes[row]], *own]

    columns: dict[str, type] = {"split": int, "image": str, "score": float, "call": str, "class": str}
    return from_rows(columns | dict.fromkeys(names, float), rows())


def bounds(found: Difference | None) -> list[float | None]:
    return [found.mean, found.low, found.high, found.p] if found else [None] * len(BOUNDS)


def comparison(query: Query) -> Table:
    if not query.compared:
        raise Refusal("Name at least two runs. The first is the reference.")
    reference = finished_run(query)
    found = compare([(reference, query.series), *query.compared], with_baselines=False)
    rows = []
    for (run, _), row in zip(query.compared, found.rows, strict=True):
        if row.not_paired:
            raise Refusal(f"{run} cannot be compared with {reference}. {row.not_paired}")
        main = [reference.name, run.name, *bounds(row.difference), row.test, found.metric]
        details = [row.difference and row.difference.t, row.holm_p, row.reference_mean, row.mean]
        labels = [row.images, found.reference, row.label, row.dropped, row.share_test]
        rows.append([*main, *details, *bounds(row.sensitivity), *bounds(row.specificity), *labels])
    rates = [f"{rate}_{bound}" for rate in ("sensitivity", "specificity") for bound in BOUNDS]
    columns: dict[str, type] = {
        "reference": str,
        "run": str,
        **dict.fromkeys(BOUNDS, float),
        "test": str,
        "metric": str,
    }
    columns |= dict.fromkeys(("statistic", "holm_p", "reference_value", "run_value", *rates), float)
    columns |= {"images": int, "reference_result": str, "result": str, "dropped": int, "share_test": str}
    return from_rows(columns, rows)
