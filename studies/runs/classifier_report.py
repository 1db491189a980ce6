"""The sections of every classifier's report: its accuracy, the baselines, subgroups, mistakes and each split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from django.utils.text import capfirst

from analysis.arrays import Floats
from analysis.evaluation import accuracy
from analysis.evaluation.cases import Cases, Design
from analysis.evaluation.classification import roc_curve
from studies.formats import charts
from studies.formats.sections import (
    MISSING,
    Figure,
    Gallery,
    Section,
    Table,
    decimal,
    mean_and_sd,
    of_some,
    percent,
    with_interval,
)
from studies.runs import summaries
from studies.runs.classification import BASELINES, baseline
from studies.runs.context import RunContext
from studies.runs.many_class_report import many_class_sections
from studies.runs.mistakes import worst_mistakes
from studies.runs.results import at_the_threshold, class_names, how_estimated
from studies.runs.series import Series
from studies.runs.summaries import Summary

RATES = ("train_sensitivity", "train_specificity", "test_sensitivity", "test_specificity")
FIGURES = {
    "auc": ("AUC", decimal),
    "sensitivity": ("Sensitivity %", percent),
    "specificity": ("Specificity %", percent),
    "balanced_accuracy": ("Balanced accuracy %", percent),
    "ppv": ("PPV %", percent),
    "npv": ("NPV %", percent),
    "specificity_at_95_sensitivity": ("Specificity % at 95% sensitivity", percent),
    "brier_score": ("Brier score", decimal),
    "calibration_intercept": ("Calibration intercept", decimal),
    "calibration_slope": ("Calibration slope", decimal),
}


def cells(figures: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    return [with_interval(figures.get(name), FIGURES[name][1]) for name in names]


def accuracy_table(context: RunContext, series: Series, overall: Summary) -> Table:
    rows = [[title, *cells(overall.figures, [name])] for name, (title, _) in FIGURES.items() if name in overall.figures]
    positive = class_names(context)[0]
    note = (
        f"An image is called {positive} {at_the_threshold(series)}."
        f" PPV and NPV hold at the test images' prevalence of {positive},"
        f" {percent(overall.figures['prevalence'].value)}%. {how_estimated(context, overall.cases)}"
        " Specificity at 95% sensitivity is read off the ROC curve shown, and needs 72 positives for a lower limit."
    )
    if "calibration_intercept" in overall.figures:
        note += " Calibrated scores have an intercept of 0 and a slope of 1; a negative intercept means too high."
    return Table("Accuracy", ["Figure", "Value (95% interval)"], rows, note)


def confusion_table(context: RunContext, cases: Cases) -> Table:
    names = class_names(context)
    shared_out = cases.count() < len(cases.images)
    counts = accuracy.confusion(cases)
    rows = [[name, *(f"{n:,.{int(shared_out)}f}" for n in own)] for name, own in zip(names, counts, strict=True)]
    note = (
        "Each image counts once. If several splits tested it, it is shared out among their calls."
        " So rates from this table differ somewhat from the means over the test sides."
    )
    return Table("Confusion matrix", ["Truth", *(f"Called {name}" for name in names)], rows, note if shared_out else "")


def baseline_table(rivals: Mapping[str, Cases]) -> Table:
    names = ("auc", "sensitivity", "specificity")
    rows = [[capfirst(label), *cells(accuracy.accuracy(cases), names)] for label, cases in rivals.items()]
    note = "On the test images that this run scored. A method that does not beat these may only be seeing size or site."
    if not all(cases.has_calls for cases in rivals.values()):
        note += " With no training side, size has no threshold, and is taken in the direction that does better here."
    return Table("Beside lesion size and site", ["Score", *(FIGURES[name][0] for name in names)], rows, note)


def test_curves(cases: Cases) -> list[Floats]:
    """One for each random split. Otherwise one, in which sites weigh as they do in the AUC."""
    curves = []
    pairs = []
    for own in (cases.sets == number for number in np.unique(cases.sets)):
        if count := cases.positive[own].sum() * (~cases.positive[own]).sum():
            curves.append(roc_curve(cases.scores[own], cases.positive[own]))
            pairs.append(count)
    return curves if cases.design is Design.RANDOM or not curves else [np.average(curves, axis=0, weights=pairs)]


def roc_figure(context: RunContext, rivals: Mapping[str, Cases]) -> Figure:
    def draw(figure: Any) -> None:
        curves = {}
        for label, cases in rivals.items():
            measured = summaries.measure_main(context, cases)
            curves[f"{label}, AUC {decimal(measured.value if measured else None, 2)}"] = test_curves(cases)
        charts.roc_curves(figure, curves)

    is_random = context.design is Design.RANDOM
    return Figure("ROC curves", draw, ("Means over the test sides, with one SD around the first." if is_random else ""))


def calibration_figure(context: RunContext, cases: Cases) -> Figure:
    def draw(figure: Any) -> None:
        charts.calibration(figure, accuracy.calibration_curve(cases), f"Share that is {class_names(context)[0]}")

    note = "Test images in bins of equal size, with 95% intervals. A calibrated score lies on the diagonal."
    return Figure("Calibration", draw, note)


def subgroup_table(context: RunContext, groups: Sequence[Summary]) -> Table:
    names = ("auc", "sensitivity", "specificity", "ppv", "npv", "specificity_at_95_sensitivity")
    rows = [
        [
            capfirst(own.group),
            own.cases.count(own.cases.positive),
            own.cases.count(~own.cases.positive),
            *cells(own.figures, names),
        ]
        for own in groups
    ]
    header = ["Group", *class_names(context), *(FIGURES[name][0] for name in names)]
    note = "Counts are images that were on a test side. PPV and NPV hold at each group's own prevalence."
    return Table("By subgroup", header, rows, note, detail=True)


def mistakes(context: RunContext, series: Series) -> Gallery:
    values = summaries.scores_of(context, series).values
    thresholds = summaries.thresholds_of(series)[:, None]
    calls = np.where(np.isnan(values), np.nan, values < thresholds)
    return worst_mistakes(context, calls, np.where(context.positive, thresholds - values, values - thresholds))


def per_split_table(context: RunContext, stored: Series, title: str) -> Table:
    series = summaries.without_erased(context, stored)
    shows = {
        "threshold": lambda v: MISSING if v is None else f"{v:#.3g}",
        **dict.fromkeys(RATES, percent),
        "test_auc": decimal,
    }
    sites = dict(context.run.cohort.splits.values_list("number", "held_out_site"))
    rows = [[sites[n] or n, *(show(own.get(m)) for m, show in shows.items())] for n, own in series.scores.items()]

    def over_splits(index: int) -> list[str]:
        columns = ((series.values(metric), shows[metric]) for metric in (*RATES, "test_auc"))
        return [show(mean_and_sd(values)[index]) + of_some(values) for values, show in columns]

    footer = [["Mean", "", *over_splits(0)], ["SD", "", *over_splits(1)]] if context.design is Design.RANDOM else []
    header = ["Split", "Threshold", "Train sens. %", "Train spec. %", "Test sens. %", "Test spec. %", "Test AUC"]
    positive, negative = class_names(context)
    note = f"Sensitivity is the share of {positive} called so, and specificity that of {negative}."
    if unscored := sum(own.get("test_unscored") or 0 for own in series.scores.values()):
        note += f" {unscored:g} test-side scores were not given, and those images are left out."
    if context.run.withdrawn:
        note += " The thresholds and training rates still count the images that have been erased."
    return Table(title, header, rows, note, footer, half=True, detail=True)


def overall_sections(context: RunContext, series: Series, beside: Sequence[Series] = ()) -> list[Section]:
    """All but the table by split. `beside` are other results to show next to it."""
    found = list(summaries.summaries(context, series))
    if not found:
        return []
    overall, *groups = found
    scores = [*(summaries.scores_of(context, own) for own in (series, *beside))]
    scores += [baseline(context, name, series) for name in BASELINES]
    rivals = {own.series.feature.replace("_", " "): summaries.cases_of(context, own) for own in scores}
    rivals = {label: cases for label, cases in rivals.items() if cases.count()}
    sections = [
        accuracy_table(context, series, overall),
        roc_figure(context, rivals),
        confusion_table(context, overall.cases),
        *([calibration_figure(context, overall.cases)] if "brier_score" in overall.figures else []),
        *([baseline_table(rivals)] if len(rivals) > 1 else []),
        subgroup_table(context, groups),
        mistakes(context, series),
    ]
    about = capfirst(series.label) if series.setting else ""
    return [replace(section, about=about) for section in sections]  # type: ignore[type-var, misc]


def single_score_sections(context: RunContext, choices: Mapping[str, str]) -> list[Section]:
    if context.many_classes:
        return many_class_sections(context)
    series = context.series[0]
    return [*overall_sections(context, series), per_split_table(context, series, "Results by split")]
