"""A pretrained image model's features of the lesion, with logistic regression."""

from typing import Any

import numpy as np
from django.conf import settings
from typing_extensions import TypedDict

from analysis import embedding
from analysis.arrays import Floats, pack, unpack
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.jobs.pipeline import Save, Stage
from studies.methods.embedding.parameters import Context, EmbeddingParameters
from studies.models import Cohort, Embedding
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import RunContext
from studies.runs.measuring import fit_split, how_tuned, score_fits
from studies.runs.method import Method
from studies.runs.series import Column


class Details(TypedDict):
    model: str  # the key of its embeddings


def require_extra() -> None:
    if not embedding.installed():
        raise Refusal('The embedding method needs its extra. In the project\'s folder, run: pip install ".[embedding]"')


def prepare(user: Actor, cohort: Cohort, parameters: EmbeddingParameters) -> EmbeddingParameters:
    if not settings.CELERY_BROKER_URL:  # with a broker, only the workers need it
        require_extra()
    if not user.is_superuser and parameters.model not in settings.EMBEDDING_MODELS:
        raise Refusal(
            f"This server offers {', '.join(settings.EMBEDDING_MODELS)}."
            " An administrator can add models to DERMASTUDY_EMBEDDING_MODELS."
        )
    return parameters


def embed(context: Context, result_ids: list[int]) -> Save:
    require_extra()
    try:
        encoder = embedding.encoder(context.parameters.model)
    except (OSError, ValueError) as error:
        raise Refusal(f"The model {context.parameters.model} cannot be loaded: {str(error)[:300]}") from None
    key, results = f"{embedding.VERSION}-{encoder.fingerprint}", context.load(result_ids)
    stored = Embedding.objects.filter(model=key, border__in=[result.member.border_id for result in results])
    known = set(stored.values_list("border", "pixel_hash"))
    new = [
        Embedding(
            border_id=result.member.border_id,
            pixel_hash=result.member.pixel_hash,
            model=key,
            vector=pack(encoder.features(*context.pixels(result)), compress=False),
        )
        for result in results
        if (result.member.border_id, result.member.pixel_hash) not in known
    ]
    for result in results:
        result.details = {"model": key}

    def save() -> None:
        Embedding.objects.bulk_create(new, ignore_conflicts=True)
        context.save_results(results, "details")

    return save


def feature_sets(context: Context) -> list[Floats]:
    if len(keys := {result.details["model"] for result in context.results}) > 1:
        raise Refusal("The workers loaded different weights under the model's name. Give them all the same model.")
    found: dict[Any, Any] = {}
    for ids in chunks([member.border_id for member in context.members], 500):
        rows = Embedding.objects.filter(model__in=keys, border__in=ids).values_list("border", "pixel_hash", "vector")
        found |= {(border, pixels): vector for border, pixels, vector in rows}
    stored = [unpack(found[member.border_id, member.pixel_hash]) for member in context.members]
    return [np.array([own[name] for own in stored]) for name in sorted(stored[0])]


def fit(context: Context, number: int) -> bytes:
    return fit_split(context, number, feature_sets(context), context.parameters.seed)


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
    prepare=prepare,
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
