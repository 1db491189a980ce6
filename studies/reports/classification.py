"""The sections beside every classification run: per-split results, baselines, subgroups and mistakes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from django.utils.text import capfirst

from analysis.evaluation.classification import auc, roc_curve, share
from studies.methods.classification import BASELINES, Scores, baseline, scores_of
from studies.methods.context import RunContext, Series
from studies.reports import charts
from studies.reports import cohort as cohort_report
from studies.reports.sections import (
    NOT_RECORDED,
    Figure,
    Gallery,
    Section,
    Table,
    decimal,
    mean_and_sd,
    of_some,
    percent,
    summary,
)

RATES = ("train_sensitivity", "train_specificity", "test_sensitivity", "test_specificity")
SUBGROUPS = {"site": "Site", "sex": "Sex", "age": "Age", "skin_type": "Skin type"}


def class_names(context: RunContext) -> tuple[str, str]:
    names = cohort_report.class_names(context.run.cohort)
    return names[True], names[False]


def per_split_table(context: RunContext, series: Series, title: str) -> Table:
    shows = {
        "threshold": lambda v: "–" if v is None else f"{v:#.3g}",
        **dict.fromkeys(RATES, percent),
        "test_auc": decimal,
    }
    sites = dict(context.run.cohort.splits.values_list("number", "held_out_site"))
    rows = [[sites[n] or n, *(show(own.get(m)) for m, show in shows.items())] for n, own in series.scores.items()]

    def over_splits(index: int) -> list[str]:
        columns = ((series.values(metric), shows[metric]) for metric in (*RATES, "test_auc"))
        return [show(mean_and_sd(values)[index]) + of_some(values) for values, show in columns]

    footer = [["Mean", "", *over_splits(0)], ["SD", "", *over_splits(1)]]
    header = ["Split", "Threshold", "Train sens. %", "Train spec. %", "Test sens. %", "Test spec. %", "Test AUC"]
    positive, negative = class_names(context)
    note = f"Sensitivity is the share of {positive} called so, and specificity that of {negative}."
    if unscored := sum(own.get("test_unscored") or 0 for own in series.scores.values()):
        note += f" {unscored:g} test-side scores were not given, and those images are left out."
    return Table(title, header, rows, note, footer, half=True, detail=True)


def score_row(series: Series) -> list[str]:
    rates = (summary(series.values(metric), percent) for metric in RATES[2:])
    return [capfirst(series.label), summary(series.values("test_auc")), *rates]


def baseline_table(context: RunContext, series: Sequence[Series]) -> Table:
    rows = [score_row(own) for own in (*series, *(baseline(context, name).series for name in BASELINES))]
    note = (
        "Mean ± SD over the test images that this run scored."
        " A method that does not beat these may only be seeing lesion size or site."
    )
    return Table("Beside lesion size and site", ["Score", "AUC", "Sensitivity %", "Specificity %"], rows, note)


def test_curves(context: RunContext, scores: Scores) -> list[Any]:
    curves = []
    for sides in context.splits:
        if (values := scores.values.get(sides.number)) is not None:
            test = sides.test & ~np.isnan(values)
            if len(np.unique(context.positive[test])) == 2:
                curves.append(roc_curve(values[test], context.positive[test]))
    return curves


def roc_figure(context: RunContext, series: Sequence[Series]) -> Figure:
    def draw(figure: Any) -> None:
        every = [*(scores_of(context, own) for own in series), *(baseline(context, name) for name in BASELINES)]
        names = [f"{s.series.feature.replace('_', ' ')}, AUC {decimal(s.series.mean('test_auc'), 2)}" for s in every]
        charts.roc_curves(
            figure, {name: test_curves(context, scores) for name, scores in zip(names, every, strict=True)}
        )

    return Figure("ROC curves", draw, "Means over the test sides, with one SD around the first.")


def decisions(context: RunContext, series: Series) -> tuple[Any, Any, Any]:
    """(splits, members): the values, where a member was tested, and where it was called positive."""
    values = np.array(list(scores_of(context, series).values.values()))
    tested = np.array([sides.test for sides in context.splits]) & ~np.isnan(values)
    return values, tested, values >= np.array(series.values("threshold"), float)[:, None]


def subgroup_name(key: str, value: Any) -> str:
    if value in (None, ""):
        return NOT_RECORDED
    return ("0–39" if value < 40 else "40–59" if value < 60 else "60 and over") if key == "age" else str(value)


def subgroup_table(context: RunContext, series: Series) -> Table:
    (values, tested, called), positive, rows = decisions(context, series), context.positive, []
    for key, title in SUBGROUPS.items():
        names = np.array([subgroup_name(key, value) for value in context.metadata(key)])
        for name in sorted(set(names), key=lambda name: (name == NOT_RECORDED, name)):
            within = tested & (names == name)
            counts = [int((within.any(axis=0) & side).sum()) for side in (positive, ~positive)]
            aucs = [auc(own[test], positive[test]) for own, test in zip(values, within, strict=True)]
            rates = percent(share(called[within & positive])), percent(share(~called[within & ~positive]))
            rows.append([f"{title}: {name}", *counts, *rates, decimal(mean_and_sd(aucs)[0]) + of_some(aucs)])
    note = (
        "Counts are images that were on a test side. Rates pool all test-side calls. Small groups are very uncertain."
    )
    return Table(
        "By subgroup",
        ["Group", *class_names(context), "Sensitivity %", "Specificity %", "Mean AUC"],
        rows,
        note,
        detail=True,
    )


def mistakes(context: RunContext, series: Series, count: int = 12) -> Gallery:
    _, tested, called = decisions(context, series)
    wrong, tries = (tested & (called != context.positive)).sum(axis=0), tested.sum(axis=0)
    worst = [row for row in np.lexsort((tries, -wrong)) if wrong[row] and context.viewable[row]][:count]
    names = class_names(context)
    captions = [
        (context.members[r].code, f"{names[not context.positive[r]]}, wrong in {wrong[r]} of {tries[r]}") for r in worst
    ]
    return Gallery("Most often wrong", captions, "Counted over the splits that tested the image.")


def checks(context: RunContext, series: Series) -> list[Section]:
    return [subgroup_table(context, series), mistakes(context, series)]


def single_score_sections(context: RunContext, choices: Mapping[str, str]) -> list[Section]:
    series = context.series[0]
    table = per_split_table(context, series, "Results by split")
    return [baseline_table(context, [series]), roc_figure(context, [series]), table, *checks(context, series)]
