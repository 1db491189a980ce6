"""Notices that released images have to be removed from wherever they were published."""

from collections.abc import Collection, Iterable

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.paging import chunks
from studies.core.studies import lock
from studies.models import DeletedImage, Image, ReleasedImage, Study, TakeDown


def released_copies(study: Study, images: Iterable[Image | DeletedImage]) -> list[ReleasedImage]:
    """Find these pictures in the study's releases, under the code of any image that has or had their pixels."""
    found: set[ReleasedImage] = set()
    released = ReleasedImage.objects.filter(release__study=study).select_related("release")
    for chunk in chunks({image.pixel_hash for image in images}, 2000) if study.releases.exists() else ():
        for copies in (study.images.all(), DeletedImage.objects.filter(site__study=study)):
            found.update(released.filter(code__in=copies.filter(pixel_hash__in=chunk).values("code")))
    return sorted(found, key=lambda image: (image.release_id, image.public_id))


def raise_notices(user: Actor, study: Study, reason: str, images: Iterable[Image | DeletedImage]) -> None:
    """Raise a notice for each release of these pictures, unless one with this reason is still open."""
    standing = set(open_notices(study).filter(reason=reason).values_list("released", flat=True))
    due = [released for released in released_copies(study, images) if released.pk not in standing]
    TakeDown.objects.bulk_create(TakeDown(released=released, reason=reason) for released in due)
    for name, public_ids in by_release(due).items():
        audit.record(study, user, "take-down notice raised", name, after={"reason": reason, "images": public_ids})


def by_release(images: Iterable[ReleasedImage]) -> dict[str, list[str]]:
    """Group the images' public ids by the name of their release."""
    found: dict[str, list[str]] = {}
    for image in images:
        found.setdefault(image.release.name, []).append(image.public_id)
    return found


def open_notices(study: Study) -> QuerySet[TakeDown]:
    return TakeDown.objects.filter(released__release__study=study, done_at=None)


@transaction.atomic
def mark_done(*, user: Actor, study: Study, notice_ids: Collection[int], done: bool = True) -> int:
    """Record that these images have been taken down, or open their notices again. Returns how many changed."""
    rights.require_role(user, study, rights.OWNERS)
    lock(study)
    listed = TakeDown.objects.filter(pk__in=notice_ids, released__release__study=study, done_at__isnull=done)
    changed = []
    for notice in listed.select_related("released__release").order_by("pk"):
        if done or not open_notices(study).filter(released=notice.released, reason=notice.reason).exists():
            notice.done_at = timezone.now() if done else None
            notice.done_by = user.username if done else ""
            notice.save()
            changed.append(notice.released)
    for name, public_ids in by_release(changed).items():
        audit.record(study, user, "take-down done" if done else "take-down reopened", name, after=public_ids)
    return len(changed)
