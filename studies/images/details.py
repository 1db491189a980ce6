"""Editing an image's details."""

from typing import Any

from django.db import transaction

from studies.core import audit, diagnoses, rights
from studies.core.actors import Actor
from studies.core.edits import Seen, own_changes
from studies.core.errors import Refusal
from studies.core.studies import lock
from studies.images.columns import PARSERS, is_blank
from studies.images.identities import Identities
from studies.models import AuditEvent, Image

EDITABLE = ("patient", "lesion", *Image.DETAILS)
Changes = dict[str, tuple[Any, Any]]


def differences(image: Image, values: dict[str, Any], identities: Identities) -> Changes:
    """The old and new value of each field that `values` would change."""
    patient, lesion = identities.resolve(image, values)
    wanted = {"patient": patient, "lesion": lesion} | {
        field: values[field] for field in Image.DETAILS if field in values
    }
    return {field: (getattr(image, field), new) for field, new in wanted.items() if getattr(image, field) != new}


def assign(image: Image, changes: Changes) -> None:
    for field, (_, new) in changes.items():
        setattr(image, field, new)


def change_event(user: Actor, image: Image, changes: Changes) -> AuditEvent:
    def plain(value: Any) -> Any:  # a patient or a lesion becomes its issued code
        return value if value is None or isinstance(value, float) else str(value)

    before, after = ({field: plain(pair[side]) for field, pair in changes.items()} for side in (0, 1))
    return audit.event(image.study, user, "image edited", image.code, before, after)


def describe(changes: Changes) -> str:
    """For the uploader, who may see source ids."""

    def shown(field: str, value: Any) -> str:
        if field == "diagnosis":
            return diagnoses.name(value)
        return f"{value:g}" if isinstance(value, float) else str(getattr(value, "source_id", value))

    return "; ".join(
        f"{field.replace('_', ' ')}: {shown(field, old)} → {shown(field, new)}"
        for field, (old, new) in changes.items()
        if old not in (None, "")
    )


def as_cells(image: Image) -> dict[str, str]:
    """The editable fields as text that reads back to the same values."""
    values = {field: getattr(image, field) for field in Image.DETAILS}
    values["diagnosis"] = diagnoses.spelled(image.diagnosis)
    values |= {kind: getattr(getattr(image, kind), "source_id", "") for kind in ("patient", "lesion")}
    return {field: f"{value:g}" if isinstance(value, float) else value or "" for field, value in values.items()}


@transaction.atomic
def edit_image(*, user: Actor, image: Image, cells: dict[str, str], seen: Seen = None) -> Image:
    """Set fields from text, read as a table's cells are. Here a blank clears its field."""
    rights.require(rights.own_images(user), image.pk)
    lock(image.study)
    image = Image.objects.get(pk=image.pk)
    if seen is not None:
        cells = own_changes(as_cells(image), cells, seen)
    values: dict[str, Any] = {}
    for field, text in cells.items():
        try:
            blank = None if field in ("age", "size_mm") else ""
            values[field] = blank if is_blank(text) else PARSERS[field](text.strip())
        except Refusal as refusal:
            raise Refusal(f"{field.replace('_', ' ').capitalize()}: {refusal}") from None
    identities, edits = Identities(image.site), {image: values}
    if values.get("patient") and image.lesion and "lesion" not in values:  # the lesion's other images go along
        edits |= {other: {"patient": values["patient"]} for other in image.lesion.images.exclude(pk=image.pk)}
        identities.moving = {other.pk: values["patient"].casefold() for other in edits}
    for edited, own in edits.items():
        if changes := differences(edited, own, identities):
            assign(edited, changes)
            edited.save(update_fields=list(changes))
            change_event(user, edited, changes).save()
    return image
