"""Scores from a model that ran elsewhere. `studies.methods.external.uploading` makes these runs."""

from collections.abc import Mapping

import numpy as np

from analysis.arrays import Flags, Floats
from analysis.evaluation.classification import auc, midway_threshold, split_metrics
from studies.formats.sections import Note, Section
from studies.jobs.pipeline import Save, Stage
from studies.methods.external.parameters import Context, ExternalParameters
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import Sides
from studies.runs.many_classes import save_class_scores
from studies.runs.method import Method
from studies.runs.series import Column


def choosers(context: Context, sides: Sides, values: Floats) -> tuple[str, Flags] | None:
    """The part whose scores choose a split's threshold, and its scored images."""
    for name, side in (("validation", context.validation[sides.number - 1]), ("training-side", sides.train)):
        scored = side & ~np.isnan(values)
        if not context.parameters.threshold_typed and len(np.unique(context.positive[scored])) == 2:
            return name, scored
    return None


def score(context: Context, _: None) -> Save:
    if context.many_classes:
        absent = [np.nan] * len(context.run.cohort.classes)
        given = [[result.inputs.get(str(own.number), absent) for result in context.results] for own in context.splits]
        return save_class_scores(context, np.array(given))
    p = context.parameters
    positive = context.positive
    by_split = {}
    for sides in context.splits:
        values = context.matrix[:, sides.number - 1]
        values[:] = [result.inputs.get(str(sides.number), np.nan) for result in context.results]
        train = sides.train & ~np.isnan(values)
        test = sides.test & ~np.isnan(values)
        chosen = choosers(context, sides, values)
        threshold = midway_threshold(values[chosen[1]], positive[chosen[1]]) if chosen else p.threshold
        scores = split_metrics(values, positive, train, test, threshold)
        by_split[sides.number] = scores | {"test_unscored": int(sides.test.sum() - test.sum())}
    return context.save_matrix(context.metric_rows([({}, "score", by_split)]))


def gives_probabilities(context: Context) -> bool:
    """Not a yes-or-no model's calls."""
    values = context.matrix[~np.isnan(context.matrix)]
    return bool(((values >= 0) & (values <= 1)).all() and not np.isin(values, (0, 1)).all())


def describe(context: Context) -> str:
    return (
        "Scores for each split came from a model that was trained and run elsewhere, so this report cannot vouch that"
        f" it saw the training sides only. {how_called(context)}"
    )


def how_called(context: Context) -> str:
    if context.many_classes:
        return "Each image was called the class with its highest score, or of equal ones the first."
    by_split = [choosers(context, *pair) for pair in zip(context.splits, context.matrix.T, strict=True)]
    parts = sorted({chosen[0] for chosen in by_split if chosen})
    fixed = f"{context.parameters.threshold:g}"
    if not parts:
        return f"The threshold was {fixed}."
    chosen = f"The threshold was chosen on the {' or '.join(parts)} scores (sensitivity closest to specificity)."
    return chosen if all(by_split) else f"{chosen} In the {by_split.count(None)} splits with none, it was {fixed}."


def sections(context: Context, choices: Mapping[str, str]) -> list[Section]:
    return [*([] if context.many_classes else overfitting(context)), *single_score_sections(context, choices)]


def overfitting(context: Context) -> list[Note]:
    train = []
    test = []
    for sides, values in zip(context.splits, context.matrix.T, strict=True):
        sides_scored = (side & ~np.isnan(values) for side in (sides.train, sides.test))
        trained, tested = (auc(values[side], context.positive[side]) for side in sides_scored)
        if trained is not None and tested is not None:
            train.append(trained)
            test.append(tested)
    if not train or np.mean(train) - np.mean(test) < (0.03 if np.mean(train) >= 0.99 else 0.15):
        return []
    text = f"The training-side scores look overfitted: their AUC is {np.mean(train):.3f}, against {np.mean(test):.3f}."
    if not context.parameters.threshold_typed:
        text += " A threshold chosen on them may not suit new images. Send out-of-fold scores, or type a threshold."
    return [Note(text)]


METHOD = Method(
    title="Uploaded scores",
    summary="Per-split scores from your own model.",
    parameters=ExternalParameters,
    columns=lambda parameters, splits: [Column(split, {}, "score") for split in splits],
    stages=[Stage("score", "Scoring", score)],
    gives_probabilities=gives_probabilities,
    report=sections,
    describe=describe,
    startable=False,
    takes_many_classes=True,
    needs_borders=False,
    needs_training=False,
    inputs=dict[str, float | list[float]],  # by split
    codebook={"test_unscored": "Test images for which no score was uploaded."},
)
