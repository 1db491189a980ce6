"""A whole classification method from one function that measures a lesion."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from analysis.arrays import Floats, Mask, Rgb, pack, unpack
from analysis.evaluation.regression import class_chances, fit_tuned
from studies.core.errors import Refusal
from studies.jobs.pipeline import Save, Stage, outputs
from studies.runs.classification import score_split
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import RunContext, set_vector
from studies.runs.many_classes import save_class_scores
from studies.runs.method import Method
from studies.runs.parameters import P, Parameters
from studies.runs.series import Column

SCORE = "score"


def fit_split(context: RunContext[Any], number: int, feature_sets: list[Floats], seed: int) -> bytes:
    """A regression on the best of the sets. The training side gets held-out scores, to choose a threshold on."""
    sides = context.split(number)
    context.require_both_classes(sides)
    if context.many_classes:
        chances, c = class_chances(feature_sets, context.classes, context.groups, sides.train, seed)
        return pack({"scores": np.where(sides.test[:, None], chances, np.nan), "c": c})
    offered = [features[sides.train] for features in feature_sets]
    model, chosen, c, held_out = fit_tuned(offered, context.positive[sides.train], context.groups[sides.train], seed)
    scores = np.where(sides.test, model.predict(feature_sets[chosen]), np.nan)
    scores[sides.train] = held_out
    return pack({"scores": scores, "c": c})


def score_fits(context: RunContext[Any], feature: str) -> Save:
    """After a stage `fit` whose jobs each returned `fit_split`."""
    if context.many_classes:
        return save_class_scores(
            context, np.array([unpack(own)["scores"] for own in outputs(context.run.batch, "fit")])
        )
    by_split = {}
    for sides, fitted in zip(context.splits, map(unpack, outputs(context.run.batch, "fit")), strict=True):
        context.column(sides.number, {}, feature)[:] = fitted["scores"]
        by_split[sides.number] = score_split(context, fitted["scores"], sides) | {"c": float(fitted["c"])}
    return context.save_matrix(context.metric_rows([({}, feature, by_split)]))


def how_tuned(context: RunContext[Any]) -> str:
    if context.many_classes:
        return "It was multinomial, with the classes weighed alike, and was tuned by grouped cross-validation there."
    return "Grouped cross-validation there tuned it, and chose the threshold (sensitivity closest to specificity)."


def classifier(
    *,
    title: str,
    summary: str,
    features: Mapping[str, str],
    measure: Callable[[Rgb, Mask, P], Sequence[float]],
    parameters: type[P] = Parameters,  # type: ignore[assignment]
) -> Method[P]:
    """A logistic regression on what `measure` gives for each image, fitted on each training side.

    `features` has each measurement's name and meaning, in the order of those values. `measure` gets the working image
    (uint8; rows, columns, RGB), the lesion's mask (bool), and the parameters. An image with a NaN is left out.
    """

    def columns(_: P, splits: list[int]) -> list[Column]:
        return [*(Column(None, {}, name) for name in features), *(Column(split, {}, SCORE) for split in splits)]

    def measure_images(context: RunContext[P], result_ids: list[int]) -> Save:
        results = context.load(result_ids)
        for result in results:
            values = np.atleast_1d(np.asarray(measure(*context.pixels(result), context.parameters), float))
            if values.shape != (len(features),):
                raise Refusal(f"{title} gave {values.size} values for an image, and names {len(features)} features.")
            if np.isfinite(values).all():
                set_vector(result, np.pad(values, (0, len(context.run.columns) - len(values)), constant_values=np.nan))
            else:
                result.excluded = "it could not be measured"
        return lambda: context.save_results(results, "vector", "excluded")

    def fit(context: RunContext[P], number: int) -> bytes:
        return fit_split(context, number, [context.matrix[:, : len(features)]], seed=0)

    def describe(context: RunContext[P]) -> str:
        return (
            f"{summary} A logistic regression with an L2 penalty was fitted to the standardized measurements"
            f" ({', '.join(features)}) of each training side. {how_tuned(context)}"
        )

    return Method(
        title=title,
        summary=summary,
        parameters=parameters,
        takes_many_classes=True,
        columns=columns,
        stages=[
            Stage("measure", "Measuring", measure_images, lambda context: context.plan_images(20)),
            Stage("fit", "Fitting regressions", fit, RunContext.plan_splits),
            Stage("score", "Scoring", lambda context, _: score_fits(context, SCORE)),
        ],
        gives_probabilities=lambda context: True,
        report=single_score_sections,
        describe=describe,
        codebook={"c": "The inverse penalty, chosen within the training side.", **features},
    )
