"""Drawing borders and hair masks, and signing borders off."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from analysis.drawing import DrawingError, outlines_mask, strokes_mask
from studies.core import audit, rights
from studies.core.errors import Conflict, Refusal
from studies.images import borders
from studies.models import Assignment, Border, Image, Round, SignOff, Study
from studies.models.image import IN_USE


def drawing_work(user: User) -> QuerySet[Assignment]:
    return rights.assignments(user).filter(round__kind=Round.Kind.DRAWING)


def latest_drawing(user: User, image: Image, kind: str) -> Border | None:
    """What the user would be redrawing. Someone assigned to draw independently sees only their own."""
    manual = image.borders.filter(kind=kind, name=Border.MANUAL, retired=False).order_by("pk")
    is_owner = rights.has_role(user, image.study, rights.OWNERS)
    if not is_owner or drawing_work(user).filter(item__image=image, done=False).exists():
        manual = manual.filter(author=user, source=Border.Source.DRAWN)
    return manual.last()


def to_draw(user: User, study: Study) -> QuerySet[Image]:
    """The user's assigned images; for an owner who has none, all that lack a manual border."""
    assigned = drawing_work(user).filter(round__study=study, done=False)
    if rights.has_role(user, study, rights.OWNERS) and not assigned.exists():
        return study.images.filter(IN_USE, border=None).order_by("code")
    return study.images.filter(pk__in=assigned.values("item__image")).order_by("code")


def to_sign_off(user: User, study: Study) -> QuerySet[Border]:
    """Others' latest drawings, and imports that a signed-off border outranks; not of images the user must draw."""
    manual = borders.lesion_borders().filter(name=Border.MANUAL)
    # Two narrow lookups, by the indexes on author and image, spare the database a pass over every algorithm's borders.
    drawn = Border.objects.filter(source=Border.Source.DRAWN, author__isnull=False).values("pk")
    beside_signed = Border.objects.filter(image__in=SignOff.objects.values("border__image")).values("pk")
    return (
        manual.filter(pk__in=drawn.union(beside_signed), sign_off=None)
        .filter(image__in=rights.drawable_images(user).filter(study=study))
        .exclude(source=Border.Source.IMPORTED, pk=F("image__border"))
        .exclude(author=user)
        .exclude(Exists(manual.filter(image=OuterRef("image"), pk__gt=OuterRef("pk"))))
        .exclude(image__in=drawing_work(user).filter(done=False).values("item__image"))
        .order_by("image__code")
    )


@transaction.atomic
def save_drawing(
    *, user: User, image: Image, kind: str, drawing: list[Any], base: int | None, from_auto: bool = False
) -> Border:
    """`base` is the id of the `latest_drawing` when the user began, so that a stale tab overwrites nothing."""
    rights.require(rights.drawable_images(user), image.pk)
    try:
        mask = (outlines_mask if kind == Border.Kind.LESION else strokes_mask)(drawing, (image.height, image.width))
    except DrawingError as error:
        raise Refusal(str(error)) from None
    Image.objects.select_for_update(no_key=True).get(pk=image.pk)
    latest = latest_drawing(user, image, kind)
    if (latest and latest.pk) != base:
        if latest and (latest.author_id, latest.drawing) == (user.pk, drawing):
            return latest  # the same save again
        raise Conflict("This was redrawn after you opened it, so yours was not saved. Reload to see both.")
    origin = borders.automatic_border(image) if from_auto else None
    border = borders.new_border(mask, image=image, kind=kind, source=Border.Source.DRAWN, author=user, drawing=drawing)
    border.started_from = origin or (latest.started_from if latest else None)
    border.save()
    if kind == Border.Kind.LESION:
        borders.refresh_current([image.pk])
        Assignment.objects.filter(pk__in=drawing_work(user).filter(item__image=image).values("pk")).update(done=True)
    audit.record(
        image.study, user, f"{'border' if kind == Border.Kind.LESION else kind} drawn", image.code, base, border.pk
    )
    return border


@transaction.atomic
def sign_off(*, user: User, border: Border) -> None:
    rights.require(rights.drawable_images(user), border.image_id)
    Image.objects.select_for_update(no_key=True).get(pk=border.image_id)
    if border.author_id == user.pk:
        raise Refusal("A border is signed off by a second person, not by the one who drew it.")
    if not to_sign_off(user, border.image.study).filter(pk=border.pk).exists():
        raise Conflict("This border has been signed off or redrawn in the meantime.")
    SignOff.objects.create(border=border, user=user)
    borders.refresh_current([border.image_id])
    audit.record(border.image.study, user, "border signed off", border.image.code, after=border.pk)
