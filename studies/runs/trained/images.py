"""A model's score for one image of a study, as it is today."""

from dataclasses import dataclass
from functools import partial

from studies.core import rights
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.images import measurements, variables
from studies.models import Image, TrainedModel
from studies.runs import registry
from studies.runs.learner import Lesion, Unusable
from studies.runs.trained.model import RESEARCH_ONLY, from_record
from studies.runs.trained.seen import COPY, REASONS


@dataclass(frozen=True)
class ImageScore:
    model: str
    scores: dict[str, float]
    call: str
    threshold: float | None
    border: str
    cautions: list[str]


def score_image(*, user: Actor, record: TrainedModel, image: Image) -> ImageScore:
    """Within its manual border, or else its automatic one."""
    rights.require(rights.trained_models(user), record.pk)
    model = from_record(record)
    registry.get(record.method).permit(user, model.parameters)
    if model.card["features"]:
        raise Refusal(
            f"{record} reads a table of a lab's own features, so it scores images only by `validate` and `predict`."
        )
    if image.rejected or not (places := measurements.places_of(Image.objects.filter(pk=image.pk))):
        raise Refusal("The image needs a border to be scored. Draw one, or compute the automatic ones.")
    model.check_installation()
    catalog = variables.catalog(image.study)
    known = [catalog[own.name] for own in model.variables if own.name in catalog and not catalog[own.name].identifying]
    values = variables.known_values(image, known)
    lesion = Lesion(partial(measurements.stored_pixels, image.study_id, places[0]), values, place=places[0])
    try:
        scored = model.score(lesion)
    except Unusable as reason:
        raise Refusal(f"The image cannot be scored: {reason}.") from None
    cautions = [RESEARCH_ONLY]
    if kind := model.seen.kind(image) or (COPY if model.seen.has_copy(lesion) else ""):
        cautions.append(f"This is no test, since {REASONS[kind]}.")
    if scored.outside:
        cautions.append(f"The image is unlike those that it was trained on, in {', '.join(scored.outside)}.")
    if missing := [own.name for own in model.variables if own.name not in values]:
        cautions.append(f"It lacks {', '.join(missing)}, for which the training images' mean stands in.")
    scores = dict(zip(model.scored_classes, scored.chances.tolist(), strict=True))
    call = model.card["classes"][model.called(scored.chances)]
    border = "manual" if image.border_id == places[0].border_id else "automatic"
    return ImageScore(str(record), scores, call, model.card["threshold"], border, cautions)
