"""Scores from a model that ran elsewhere. `studies.methods.external.uploading` makes these runs."""

from collections.abc import Mapping

import numpy as np

from analysis.arrays import Flags
from analysis.evaluation.classification import auc, midway_threshold, split_metrics
from studies.formats.sections import Note, Section
from studies.jobs.pipeline import Save, Stage
from studies.methods.external.parameters import Context, ExternalParameters
from studies.runs.classifier_report import single_score_sections
from studies.runs.method import Method
from studies.runs.series import Column


def is_chosen(context: Context, train: Flags) -> bool:
    """Whether a split's threshold comes from the scores of these training images."""
    return not context.parameters.threshold_typed and len(np.unique(context.positive[train])) == 2


def score(context: Context, _: None) -> Save:
    p, positive, by_split = context.parameters, context.positive, {}
    for sides in context.splits:
        values = context.matrix[:, sides.number - 1]
        values[:] = [result.inputs.get(str(sides.number), np.nan) for result in context.results]
        train, test = sides.train & ~np.isnan(values), sides.test & ~np.isnan(values)
        threshold = midway_threshold(values[train], positive[train]) if is_chosen(context, train) else p.threshold
        scores = split_metrics(values, positive, train, test, threshold)
        by_split[sides.number] = scores | {"test_unscored": int(sides.test.sum() - test.sum())}
    return context.save_matrix(context.metric_rows([({}, "score", by_split)]))


def gives_probabilities(context: Context) -> bool:
    """Not a yes-or-no model's calls."""
    values = context.matrix[~np.isnan(context.matrix)]
    return bool(((values >= 0) & (values <= 1)).all() and not np.isin(values, (0, 1)).all())


def describe(context: Context) -> str:
    p, given = context.parameters, ~np.isnan(context.matrix.T)
    chosen = sum(is_chosen(context, sides.train & own) for sides, own in zip(context.splits, given, strict=True))
    threshold = f"The threshold was {p.threshold:g}."
    if chosen:
        threshold = "The threshold was chosen on the training-side scores (sensitivity closest to specificity)."
    if 0 < chosen < len(given):
        threshold += f" In the {len(given) - chosen} splits with none, it was {p.threshold:g}."
    return (
        "Scores for each split came from a model that was trained and run elsewhere, so this report cannot vouch that"
        f" it saw the training sides only. {threshold}"
    )


def sections(context: Context, choices: Mapping[str, str]) -> list[Section]:
    return [*overfitting(context), *single_score_sections(context, choices)]


def overfitting(context: Context) -> list[Note]:
    train, test = [], []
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
    inputs=dict[str, float],  # by split
    codebook={"test_unscored": "Test images for which no score was uploaded."},
)
