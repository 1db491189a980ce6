"""The values of a run that tells three classes or more apart: a score for each class, and the call that follows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from analysis.arrays import Floats
from studies.jobs.pipeline import Save
from studies.runs.context import CORRECT, RunContext
from studies.runs.series import Column, Series

CALL = "call"
SCORE = "score"


def columns(classes: Sequence[str], splits: Sequence[int]) -> list[Column]:
    features: list[Any] = [({}, CORRECT), ({}, CALL), *(({"class": name}, SCORE) for name in classes)]
    return [Column(split, setting, feature) for split in splits for setting, feature in features]


def series_of(feature: str, splits: int, **setting: str) -> Series:
    """To read a feature that has no metrics of its own."""
    return Series(-1, dict(setting), feature, {number: {} for number in range(1, splits + 1)})


def save_class_scores(context: RunContext[Any], scores: Floats) -> Save:
    """`scores` is (splits, members, classes), and NaN where there is none. Of equal scores, the first class's wins."""
    by_split = {}
    for sides, own in zip(context.splits, scores, strict=True):
        scored = ~np.isnan(own).any(axis=1)
        calls = np.nan_to_num(own).argmax(axis=1)
        right = calls == context.classes
        tested = scored & sides.test
        context.column(sides.number, {}, CALL)[scored] = calls[scored]
        context.column(sides.number, {}, CORRECT)[scored] = right[scored]
        for name, values in zip(context.run.cohort.classes, own.T, strict=True):
            context.column(sides.number, {"class": name}, SCORE)[:] = values
        sensitivities = [right[tested & (context.classes == n)].mean() for n in np.unique(context.classes[tested])]
        by_split[sides.number] = {
            "test_balanced_accuracy": float(np.mean(sensitivities)),
            "test_accuracy": float(right[tested].mean()),
        }
    return context.save_matrix(context.metric_rows([({}, CORRECT, by_split)]))
