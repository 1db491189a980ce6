"""Paired comparison of runs, settings and baselines on the same splits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Flags, Floats
from analysis.evaluation.classification import auc
from analysis.evaluation.comparison import Difference, corrected_t_test, holm
from studies.errors import Refusal
from studies.methods.classification import BASELINES, Scores, baseline, scores_of
from studies.methods.context import RunContext, Series
from studies.models import Run, Study


@dataclass(frozen=True)
class Entry:
    label: str
    context: RunContext
    scores: Scores

    @property
    def metric(self) -> str:
        return self.context.method.image_score or "auc"


@dataclass
class Row:
    label: str
    mean: float | None = None
    reference_mean: float | None = None
    difference: Difference | None = None
    holm_p: float | None = None
    images: int = 0
    dropped: int = 0
    splits: int = 0
    not_paired: str = ""


@dataclass(frozen=True)
class Comparison:
    reference: str
    metric: str
    rows: list[Row]


def comparable_series(context: RunContext) -> list[Series]:
    """Those with a value for each image."""
    return [series for series in context.series if context.position(1, series.setting, series.feature) is not None]


def parse_choice(study: Study, text: str) -> tuple[Run, int | None]:
    """From `NAME` or `NAME:SERIES`."""
    name, _, number = text.partition(":")
    run = study.runs.filter(name=name).first() if "\0" not in name else None
    if run is None or not re.fullmatch("[0-9]{0,5}", number):
        raise Refusal(f"There is no run or result {text[:100]!r}.")
    return run, int(number) if number else None


def entries(chosen: Sequence[tuple[Run, int | None]]) -> list[Entry]:
    """From runs, each with a series' number or None for its main one. Classifiers are joined by the baselines."""
    contexts, made = dict[int, RunContext](), []
    for run, number in chosen:
        context = contexts.setdefault(run.pk, RunContext(run))
        main = context.method.main_series(context) if run.digest else None
        wanted = main.number if main and number is None else number
        series = next((series for series in comparable_series(context) if series.number == wanted), None)
        if series is None or not run.digest:
            raise Refusal(f"{run} has no such result." if run.digest else f"{run} has not finished, so leave it out.")
        made.append(Entry(f"{run}: {series.label}", context, scores_of(context, series)))
    if not made:
        raise Refusal("Choose the runs to compare.")
    if made[0].metric == "auc":
        made += [
            Entry(title.capitalize(), made[0].context, baseline(made[0].context, name))
            for name, title in BASELINES.items()
        ]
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
    if not first.method.image_score and (first.positive[a] != second.positive[b]).any():
        raise Refusal("The cohorts give some images different classes.")
    return a, b


def score(metric: str, values: Floats, positive: Flags) -> float | None:
    if metric == "auc":
        return auc(values, positive)
    return float(values.mean()) if len(values) else None


def truth(entry: Entry, rows: list[int]) -> tuple[object, ...]:
    """What counts as right for a border method."""
    setting = entry.scores.series.setting
    return setting.get("grades"), setting.get("case") == 1, [entry.context.members[row].border_id for row in rows]


def pair(reference: Entry, entry: Entry) -> Row:
    if entry.metric != reference.metric:
        raise Refusal(f"It is scored by {entry.metric.replace('_', ' ')}, and the reference by {reference.metric}.")
    first, second = reference.context, entry.context
    a, b = shared_rows(first, second)
    if first.method.image_score and truth(reference, a) != truth(entry, b):
        raise Refusal("They are judged against different borders or grades, or by another case's rule.")
    scored, unscored, paired, ratios = set[str](), set[str](), [], []
    for x, y in zip(first.splits, second.splits, strict=True):
        if x.number not in reference.scores.values or y.number not in entry.scores.values:
            continue
        ours, theirs = reference.scores.values[x.number], entry.scores.values[y.number]
        both = (x.test & ~np.isnan(ours))[a] & (y.test & ~np.isnan(theirs))[b]
        codes = {first.members[a[row]].code for row in np.flatnonzero(both)}
        scored |= codes
        for context, sides, values in ((first, x, ours), (second, y, theirs)):
            unscored |= {context.members[row].code for row in np.flatnonzero(sides.test & ~np.isnan(values))} - codes
        scores = [score(entry.metric, own[both], first.positive[a][both]) for own in (theirs[b], ours[a])]
        if None not in scores:
            paired.append(scores)
            ratios.append(x.test.sum() / max(x.train.sum(), 1))
    if len(paired) < 2:
        raise Refusal("A test needs at least two splits in which both were scored.")
    table = np.array(paired)
    difference = corrected_t_test(table[:, 0] - table[:, 1], float(np.mean(ratios)))
    mean, reference_mean = table.mean(axis=0).tolist()
    return Row(
        entry.label, mean, reference_mean, difference, images=len(scored), dropped=len(unscored), splits=len(paired)
    )


def compare(chosen: Sequence[tuple[Run, int | None]]) -> Comparison:
    """Each of the others against the first."""
    reference, *others = entries(chosen)
    rows = []
    for entry in others:
        try:
            rows.append(pair(reference, entry))
        except Refusal as reason:
            rows.append(Row(entry.label, entry.scores.series.mean(f"test_{entry.metric}"), not_paired=str(reason)))
    tested = [(row, row.difference.p) for row in rows if row.difference and row.difference.p is not None]
    for (row, _), adjusted in zip(tested, holm([p for _, p in tested]), strict=True):
        row.holm_p = adjusted
    return Comparison(reference.label, reference.metric, rows)
