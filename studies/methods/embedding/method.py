"""A pretrained image model's features of the lesion, with logistic regression."""

from dataclasses import dataclass

import numpy as np
from django.conf import settings

from analysis import embedding
from analysis.arrays import Floats, pack, unpack
from analysis.evaluation.regression import fit_tuned
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.core.rights import Actor
from studies.jobs.pipeline import Save, Stage, outputs
from studies.models import Cohort, Embedding
from studies.runs.classification import score_split
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import Column, RunContext, save_results
from studies.runs.method import Method
from studies.runs.parameters import parameter, seed_parameter


@dataclass(frozen=True)
class Parameters:
    model: str = parameter("facebook/dinov2-small", "A model on Hugging Face, or a folder on the workers.")
    seed: int = seed_parameter()


def require_extra() -> None:
    if not embedding.installed():
        raise Refusal('The embedding method needs its extra. In the project\'s folder, run: pip install ".[embedding]"')


def prepare(user: Actor, cohort: Cohort, parameters: Parameters) -> Parameters:
    if not settings.CELERY_BROKER_URL:  # with a broker, only the workers need it
        require_extra()
    if user and not user.is_superuser and parameters.model not in settings.EMBEDDING_MODELS:
        raise Refusal(
            f"This server offers {', '.join(settings.EMBEDDING_MODELS)}."
            " An administrator can add models to DERMASTUDY_EMBEDDING_MODELS."
        )
    return parameters


def embed(context: RunContext, result_ids: list[int]) -> Save:
    require_extra()
    try:
        encoder = embedding.encoder(context.parameters.model)
    except (OSError, ValueError) as error:
        raise Refusal(f"The model {context.parameters.model} cannot be loaded: {str(error)[:300]}") from None
    key, results = f"{embedding.VERSION}-{encoder.fingerprint}", context.load(result_ids)
    known = set(
        Embedding.objects.filter(model=key, border__in=[r.member.border_id for r in results]).values_list(
            "border", flat=True
        )
    )
    new = [
        Embedding(
            border_id=r.member.border_id, model=key, vector=pack(encoder.features(*context.pixels(r)), compress=False)
        )
        for r in results
        if r.member.border_id not in known
    ]
    for result in results:
        result.details = {"model": key}

    def save() -> None:
        Embedding.objects.bulk_create(new, ignore_conflicts=True)
        save_results(results, "details")

    return save


def feature_sets(context: RunContext) -> list[Floats]:
    if len(keys := {result.details["model"] for result in context.results}) > 1:
        raise Refusal("The workers loaded different weights under the model's name. Give them all the same model.")
    found = {}
    for ids in chunks([member.border_id for member in context.members], 500):
        found.update(dict(Embedding.objects.filter(model__in=keys, border__in=ids).values_list("border", "vector")))
    stored = [unpack(found[member.border_id]) for member in context.members]
    return [np.array([own[name] for own in stored]) for name in sorted(stored[0])]


def fit(context: RunContext, number: int) -> bytes:
    sides, sets = context.split(number), feature_sets(context)
    context.require_both_classes(sides)
    groups, train = context.groups, sides.train
    offered = [features[train] for features in sets]
    model, chosen, c, held_out = fit_tuned(offered, context.positive[train], groups[train], context.parameters.seed)
    scores = np.where(sides.test, model.predict(sets[chosen]), np.nan)
    scores[train] = held_out
    return pack({"scores": scores, "c": c})


def score(context: RunContext, _: None) -> Save:
    by_split = {}
    for sides, fitted in zip(context.splits, map(unpack, outputs(context.run.batch)), strict=True):
        context.matrix[:, sides.number - 1] = fitted["scores"]
        by_split[sides.number] = score_split(context, fitted["scores"], sides) | {"c": float(fitted["c"])}
    return context.save_matrix(context.metric_rows([({}, "embedding", by_split)]))


def describe(context: RunContext) -> str:
    return (
        f"Each lesion was cropped to its border's bounding box with a {embedding.MARGIN:.0%} margin, at"
        f" {' and '.join(map(str, embedding.SIDES))} pixels square. The pretrained model {context.parameters.model},"
        " not fine-tuned, gave pooled features of its last layer and of three late layers. A logistic regression with"
        " an L2 penalty was fitted to the standardized features of each training side. The size, the layers, the"
        " penalty and the threshold (sensitivity closest to specificity) were chosen by grouped cross-validation"
        " within that side."
    )


METHOD = Method(
    title="Pretrained embedding",
    summary="A modern baseline: a pretrained image model's features of the lesion crop, with logistic regression.",
    parameters=Parameters,
    prepare=prepare,
    columns=lambda parameters, splits: [Column(split, {}, "embedding") for split in splits],
    stages=[
        Stage("Computing features", embed, lambda context: context.plan_images(10)),
        Stage("Fitting regressions", fit, RunContext.plan_splits),
        Stage("Scoring", score),
    ],
    gives_probabilities=lambda context: True,
    report=single_score_sections,
    describe=describe,
)
