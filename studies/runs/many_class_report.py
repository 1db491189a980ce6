"""The report of a run that tells three classes or more apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from django.utils.text import capfirst

from analysis.evaluation.many_classes import confusion
from studies.formats.sections import Gallery, Section, Table, decimal, percent, with_interval
from studies.runs import summaries
from studies.runs.context import RunContext
from studies.runs.many_classes import CALL, SCORE, series_of
from studies.runs.mistakes import worst_mistakes
from studies.runs.results import how_estimated
from studies.runs.summaries import Summary

SUBGROUP_NOTE = "Counts are images that were on a test side. A group that lacks a class has no balanced accuracy."
OVERALL = {"balanced_accuracy": "Balanced accuracy %", "accuracy": "Accuracy %"}


def many_class_sections(context: RunContext[Any]) -> list[Section]:
    if not (found := list(summaries.summaries(context, context.series[0]))):
        return []
    note = f"Balanced accuracy is the mean of the classes' sensitivities. {how_estimated(context, found[0].cases)}"
    return [
        group_table("Accuracy", found[:1], note),
        class_table(context, found[0]),
        confusion_table(context),
        group_table("By subgroup", found[1:], SUBGROUP_NOTE, detail=True),
        mistakes(context),
    ]


def group_table(title: str, groups: Sequence[Summary], note: str, detail: bool = False) -> Table:
    rows = [
        [capfirst(own.group), own.cases.count(), *(with_interval(own.figures.get(key), percent) for key in OVERALL)]
        for own in groups
    ]
    return Table(title, ["Group", "Images", *OVERALL.values()], rows, note, detail=detail)


def class_table(context: RunContext[Any], overall: Summary) -> Table:
    rows = [
        [
            name,
            overall.cases.count(context.classes[overall.cases.images] == number),
            with_interval(overall.figures.get(f"auc: {name}"), decimal),
            with_interval(overall.figures.get(f"sensitivity: {name}"), percent),
        ]
        for number, name in enumerate(context.run.cohort.classes)
    ]
    note = "An AUC sets a class against all the others, by that class's score. The highest score makes the call."
    return Table("By class", ["Class", "Images", "AUC", "Sensitivity %"], rows, note)


def calls_of(context: RunContext[Any]) -> Any:
    return summaries.scores_of(context, series_of(CALL, len(context.splits))).values


def confusion_table(context: RunContext[Any]) -> Table:
    names = context.run.cohort.classes
    calls = calls_of(context)
    shared_out = bool((~np.isnan(calls)).sum(axis=0).max() > 1)
    counts = confusion(calls, context.classes, len(names))
    rows = [[name, *(f"{n:,.{int(shared_out)}f}" for n in own)] for name, own in zip(names, counts, strict=True)]
    note = "Rows are the truth, and columns the call." + (
        " An image is shared out among its splits' calls." if shared_out else ""
    )
    return Table("Confusion matrix", ["Truth", *names], rows, note)


def mistakes(context: RunContext[Any]) -> Gallery:
    series = (series_of(SCORE, len(context.splits), **{"class": name}) for name in context.run.cohort.classes)
    scores = np.array([summaries.values_of(context, of_class) for of_class in series])
    of_true_class = scores[context.classes, :, np.arange(len(context.classes))].T
    return worst_mistakes(context, calls_of(context), scores.max(axis=0) - of_true_class)
