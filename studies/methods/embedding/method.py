"""A pretrained image model's features of the lesion, with logistic regression."""

from typing import Any

from django.conf import settings
from typing_extensions import TypedDict

from analysis import embedding
from analysis.arrays import unpack
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.jobs.pipeline import Save, Stage
from studies.methods.embedding.learner import LEARNER, key_of, require_extra
from studies.methods.embedding.parameters import Context, EmbeddingParameters
from studies.models import Embedding
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import RunContext
from studies.runs.lesions import save_new_rows
from studies.runs.measuring import how_tuned, learn_split, score_fits
from studies.runs.method import Method
from studies.runs.series import Column


class Details(TypedDict):
    model: str  # the key of its embeddings


def permit(user: Actor, parameters: EmbeddingParameters) -> None:
    if not settings.CELERY_BROKER_URL:  # with a broker, only the workers need it
        require_extra()
    if not user.is_superuser and parameters.model not in settings.EMBEDDING_MODELS:
        raise Refusal(
            f"This server offers {', '.join(settings.EMBEDDING_MODELS)}."
            " An administrator can add models to DERMASTUDY_EMBEDDING_MODELS."
        )


def embed(context: Context, result_ids: list[int]) -> Save:
    results = context.load(result_ids)
    lesions = [context.lesion(result) for result in results]
    for result, lesion in zip(results, lesions, strict=True):
        LEARNER.describe(lesion, context.parameters)
        result.details = {"model": key_of(context.parameters.model)}

    def save() -> None:
        save_new_rows(lesions)
        context.save_results(results, "details")

    return save


def fit(context: Context, number: int) -> bytes:
    if len(keys := {result.details["model"] for result in context.results}) > 1:
        raise Refusal("The workers loaded different weights under the model's name. Give them all the same model.")
    found: dict[Any, Any] = {}
    for ids in chunks([member.border_id for member in context.members], 500):
        rows = Embedding.objects.filter(model__in=keys, border__in=ids).values_list("border", "pixel_hash", "vector")
        found |= {(border, pixels): vector for border, pixels, vector in rows}
    lesions = [
        context.lesion(result, unpack(found[result.member.border_id, result.member.pixel_hash]))
        for result in context.results
    ]
    return learn_split(context, number, lesions, LEARNER, context.parameters)[1]


def describe(context: Context) -> str:
    return (
        f"Each lesion was cropped to its border's bounding box with a {embedding.MARGIN:.0%} margin, at"
        f" {' and '.join(map(str, embedding.SIDES))} pixels square. The pretrained model {context.parameters.model},"
        " not fine-tuned, gave pooled features of its last layer and of three late layers. A logistic regression with"
        " an L2 penalty was fitted to the standardized features of each training side, in the"
        f" size and layers that did best. {how_tuned(context)}"
    )


METHOD = Method(
    title="Pretrained embedding",
    summary="A modern baseline: a pretrained image model's features of the lesion crop, with logistic regression.",
    parameters=EmbeddingParameters,
    takes_many_classes=True,
    permit=permit,
    learner=LEARNER,
    columns=lambda parameters, splits: [Column(split, {}, "embedding") for split in splits],
    stages=[
        Stage("embed", "Computing features", embed, lambda context: context.plan_images(10)),
        Stage("fit", "Fitting regressions", fit, RunContext.plan_splits),
        Stage("score", "Scoring", lambda context, _: score_fits(context, "embedding")),
    ],
    gives_probabilities=lambda context: True,
    report=single_score_sections,
    describe=describe,
    details=Details,
    codebook={"c": "The inverse penalty, chosen within the training side."},
)
