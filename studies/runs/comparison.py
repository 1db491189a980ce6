"""Paired comparison of runs, settings and baselines on the same splits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.evaluation import accuracy, intervals
from analysis.evaluation.cases import Cases
from analysis.evaluation.intervals import Difference
from studies.core.errors import Refusal
from studies.models import Run, Study
from studies.runs import summaries
from studies.runs.classification import BASELINES, CHANCE, baseline
from studies.runs.context import RunContext
from studies.runs.series import Series
from studies.runs.summaries import Scores

Choice = tuple[Run, int | None]  # a run, and the number of one of its results or None for the main one


@dataclass(frozen=True)
class Entry:
    label: str
    context: RunContext
    scores: Scores
    is_baseline: bool = False

    @property
    def metric(self) -> str:
        return summaries.main_metric(self.context)


@dataclass
class Row:
    label: str
    mean: float | None = None
    reference_mean: float | None = None
    difference: Difference | None = None
    sensitivity: Difference | None = None
    specificity: Difference | None = None
    test: str = ""
    share_test: str = ""
    holm_p: float | None = None
    images: int = 0
    dropped: int = 0
    splits: int = 0
    not_paired: str = ""


@dataclass(frozen=True)
class Comparison:
    reference: str
    metric: str
    design: str
    rows: list[Row]

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(row.test for row in self.rows if row.test))

    @property
    def share_tests(self) -> list[str]:
        return list(dict.fromkeys(row.share_test for row in self.rows if row.share_test))


def comparable_series(context: RunContext) -> list[Series]:
    return list(filter(context.has_values, context.series))


def parse_choice(study: Study, text: str) -> Choice:
    """From `NAME` or `NAME:SERIES`."""
    name, _, number = text.partition(":")
    run = study.runs.filter(name=name).first() if "\0" not in name else None
    if run is None or not re.fullmatch("[0-9]{0,5}", number):
        known = ", ".join(study.runs.order_by("-pk").values_list("name", flat=True)[:30]) or "none"
        raise Refusal(f"There is no run or result {text[:100]!r}. The runs are: {known}.")
    return run, int(number) if number else None


def chosen_series(context: RunContext, number: int | None) -> Series:
    if not context.run.digest:
        raise Refusal(f"{context.run} has not finished, so leave it out.")
    main = context.method.main_series(context)
    wanted = main.number if main and number is None else number
    if series := next((series for series in comparable_series(context) if series.number == wanted), None):
        return series
    raise Refusal(f"{context.run} has no such result.")


def entries(chosen: Sequence[Choice], with_baselines: bool) -> list[Entry]:
    contexts = dict[int, RunContext]()
    made = []
    for run, number in chosen:
        context = contexts.setdefault(run.pk, RunContext(run))
        series = chosen_series(context, number)
        made.append(Entry(f"{run}: {series.label}", context, summaries.scores_of(context, series)))
    if not made:
        raise Refusal("Choose the runs to compare.")
    if with_baselines and (first := made[0]).metric == "auc":
        for name, title in BASELINES.items():
            scores = baseline(first.context, name, first.scores.series)
            if not np.isnan(scores.values).all():
                made.append(Entry(title.capitalize(), first.context, scores, is_baseline=True))
    return made


def shared_rows(first: RunContext, second: RunContext) -> tuple[list[int], list[int]]:
    """The rows of the images that both cohorts have, after checking that they are split and labelled alike."""
    theirs = {member.code: row for row, member in enumerate(second.members)}
    a = [row for row, member in enumerate(first.members) if member.code in theirs]
    b = [theirs[first.members[row].code] for row in a]
    if (
        not a
        or len(first.splits) != len(second.splits)
        or any(
            ((x.train[a] & y.test[b]) | (x.test[a] & y.train[b])).any()
            for x, y in zip(first.splits, second.splits, strict=True)
        )
    ):
        raise Refusal(
            "The runs used different splits, so their scores are of different test images and cannot be paired."
        )
    if not first.method.image_score and (first.classes[a] != second.classes[b]).any():
        raise Refusal("The cohorts give some images different classes.")
    return a, b


def truth(entry: Entry, rows: list[int]) -> tuple[object, ...]:
    """What counts as right for a border method."""
    return entry.context.method.standard(entry.scores.series), [entry.context.members[row].border_id for row in rows]


def tested_codes(entry: Entry, values: Floats) -> set[str]:
    return {entry.context.members[row].code for row in np.flatnonzero(~np.isnan(values).all(axis=0))}


def pair(reference: Entry, entry: Entry) -> Row:
    if entry.metric != reference.metric:
        raise Refusal(f"It is scored by {entry.metric.replace('_', ' ')}, and the reference by {reference.metric}.")
    context = reference.context
    a, b = shared_rows(context, entry.context)
    if context.method.image_score and truth(reference, a) != truth(entry, b):
        raise Refusal("They are judged against different borders or grades, or by another case's rule.")
    theirs = np.full_like(reference.scores.values, np.nan)
    theirs[:, a] = entry.scores.values[:, b]
    both = ~np.isnan(reference.scores.values) & ~np.isnan(theirs)

    def paired_cases(series: Series, values: Floats) -> Cases:
        return summaries.cases_of(context, Scores(series, np.where(both, values, np.nan)))

    first = paired_cases(reference.scores.series, reference.scores.values)
    second = paired_cases(entry.scores.series, theirs)
    ours, other = (summaries.measure_main(context, cases) for cases in (first, second))
    if ours is None or other is None:
        raise Refusal("Too few test images were scored by both.")
    if entry.is_baseline and other.value < CHANCE:
        raise Refusal("It does no better than chance, so beating it would show nothing.")
    row = Row(entry.label, other.value, ours.value, intervals.difference(first, ours, other))
    if reference.metric == "auc":
        row.sensitivity, row.specificity = (
            intervals.difference(first, measure(first), measure(second))
            for measure in (accuracy.measure_sensitivity, accuracy.measure_specificity)
        )
    if ours.binary or reference.metric == "auc":
        row.share_test = intervals.share_test_name(first)
    either = tested_codes(reference, reference.scores.values) | tested_codes(entry, entry.scores.values)
    row.test = summaries.interval_name(context, first)
    row.splits = int(both.any(axis=1).sum())
    row.test = row.share_test if ours.binary else row.test
    row.images = first.count()
    row.dropped = len(either) - first.count()
    return row


def compare(chosen: Sequence[Choice], *, with_baselines: bool = True) -> Comparison:
    """Each of the others against the first. A classifier is joined by the baselines."""
    reference, *others = entries(chosen, with_baselines)
    rows = []
    for entry in others:
        try:
            rows.append(pair(reference, entry))
        except Refusal as reason:
            alone = summaries.main_estimate(entry.context, entry.scores)
            rows.append(Row(entry.label, alone.value if alone else None, not_paired=str(reason)))
    for of_baselines in (False, True):  # apart, so that a run's p is the same whether or not they are shown
        adjust([row for row, entry in zip(rows, others, strict=True) if entry.is_baseline == of_baselines])
    return Comparison(reference.label, reference.metric, reference.context.design.value, rows)


def adjust(rows: list[Row]) -> None:
    tested = [(row, row.difference.p) for row in rows if row.difference and row.difference.p is not None]
    for (row, _), adjusted in zip(tested, intervals.holm([p for _, p in tested]), strict=True):
        row.holm_p = adjusted
