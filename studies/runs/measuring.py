"""A whole classification method from one function that measures a lesion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from analysis.arrays import Floats, Mask, Rgb, pack, unpack
from studies.core.errors import Refusal
from studies.jobs.pipeline import Save, Stage, outputs
from studies.models import FeatureResult
from studies.runs import regressions
from studies.runs.classification import score_split
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import RunContext, set_vector
from studies.runs.learner import Arrays, Learner, Lesion, Unusable
from studies.runs.many_classes import save_class_scores
from studies.runs.method import Method
from studies.runs.parameters import P, Parameters, Seed
from studies.runs.series import Column

SCORE = "score"
REGRESSION: Learner[Any] = Learner(
    describe=lambda lesion, _: lesion.description, fit=regressions.fit, predict=regressions.predict
)


class Seeded(Parameters):
    seed: Seed = 0


def learn_split(
    context: RunContext[Any], number: int, lesions: Sequence[Lesion], learner: Learner[Any], parameters: Parameters
) -> tuple[Arrays, bytes]:
    """What it learns from a training side, and its scores. That side gets held-out ones, to choose a threshold on."""
    sides = context.split(number)
    context.require_both_classes(sides)
    fitted = learner.fit(context.training(number, compress(lesions, sides.train)), parameters)
    tested = learner.predict(fitted.arrays, compress(lesions, sides.test), parameters)
    scores = np.full((len(lesions), *tested.shape[1:]), np.nan)
    scores[sides.test] = tested
    if not context.many_classes:
        scores[sides.train] = fitted.held_out
    return fitted.arrays, pack({"scores": scores, "c": fitted.arrays["c"]})


def fit_split(context: RunContext[Any], number: int, feature_sets: list[Floats], seed: int) -> bytes:
    """A regression on the best of the sets, each of which has a row for every member."""
    lesions = [
        context.lesion(result, {f"{index:04}": features[row] for index, features in enumerate(feature_sets)})
        for row, result in enumerate(context.results)
    ]
    return learn_split(context, number, lesions, REGRESSION, Seeded(seed=seed))[1]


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


def set_first_values(context: RunContext[Any], result: FeatureResult, values: Floats) -> None:
    set_vector(result, np.pad(values, (0, len(context.run.columns) - len(values)), constant_values=np.nan))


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

    def describe_lesion(lesion: Lesion, p: P) -> Arrays:
        values = np.atleast_1d(np.asarray(measure(*lesion.pixels, p), float))
        if values.shape != (len(features),):
            raise Refusal(f"{title} gave {values.size} values for an image, and names {len(features)} features.")
        if not np.isfinite(values).all():
            raise Unusable("it could not be measured")
        return {"values": values}

    learner = replace(
        REGRESSION,
        describe=describe_lesion,
        fit=lambda training, _: regressions.fit(training, Seeded()),
        needs=lambda _: {"features": ", ".join(features)},
    )

    def measure_images(context: RunContext[P], result_ids: list[int]) -> Save:
        results = context.load(result_ids)
        for result in results:
            try:
                set_first_values(context, result, describe_lesion(context.lesion(result), context.parameters)["values"])
            except Unusable as reason:
                result.excluded = str(reason)
        return lambda: context.save_results(results, "vector", "excluded")

    def fit(context: RunContext[P], number: int) -> bytes:
        rows = zip(context.results, context.matrix[:, : len(features)], strict=True)
        lesions = [context.lesion(result, {"values": values}) for result, values in rows]
        return learn_split(context, number, lesions, learner, context.parameters)[1]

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
        learner=learner,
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
