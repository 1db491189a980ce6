"""An upload's two pieces of background work: the preview, and applying it."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from studies.core.actors import sender_of
from studies.core.paging import chunks
from studies.images import duplicates
from studies.intake import keyed_rows, matching, naming, photo_reading, reading, recodes, refusals, uploads
from studies.intake.consent import remember_names
from studies.intake.forgetting import forget
from studies.intake.grades import record_grades
from studies.intake.recording import Recorder
from studies.jobs.pipeline import Pipeline, Save, Stage
from studies.models import Batch, Upload, UploadItem

Kind = UploadItem.Kind
Outcome = UploadItem.Outcome
FILES_PER_JOB = 40
NAMES_PER_JOB = 250


def preview(batch: Batch) -> Pipeline:
    stages = [
        Stage("unpack", "Unpacking", reading.unpack, lambda upload: unread(upload, Kind.ARCHIVE)),
        Stage(
            "annotations",
            "Reading outlines",
            reading.unpack_all,
            lambda upload: chunks(unread(upload, Kind.ANNOTATION), FILES_PER_JOB),
        ),
        Stage(
            "pictures",
            "Reading images",
            photo_reading.read_pictures,
            lambda u: chunks(unread(u, Kind.IMAGE, Kind.MASK, Kind.ANSWER), FILES_PER_JOB),
        ),
        Stage("names", "Matching masks", naming.name_files),
        Stage("tables", "Reading tables", reading.read_rows, lambda upload: unread(upload, Kind.TABLE)),
        Stage("match", "Matching names", matching.match),
        *recording_stages(confirmed=False),
        Stage("finish", "Finishing", finish_preview),
    ]
    return Pipeline(batch.upload, stages, priority=0)


def apply(batch: Batch) -> Pipeline:
    stages = [
        Stage("store", "Storing images", store_images, lambda u: chunks(ids(new_images(u)), FILES_PER_JOB)),
        *recording_stages(confirmed=True),
        Stage("finish", "Clearing up", finish_applying),
    ]
    return Pipeline(batch.upload, stages, priority=0)


def ids(items: QuerySet[UploadItem]) -> list[int]:
    return list(items.order_by("pk").values_list("pk", flat=True))


def unread(upload: Upload, *kinds: str) -> list[int]:
    return ids(upload.items.filter(kind__in=kinds, outcome="", content__isnull=True))


def new_images(upload: Upload) -> QuerySet[UploadItem]:
    """Also those that mend a stored one."""
    return upload.items.filter(kind=Kind.IMAGE, outcome__in=(Outcome.ADDED, Outcome.CHANGED))


def store_images(upload: Upload, item_ids: list[int]) -> Save:
    return photo_reading.store_photos(upload, list(new_images(upload).filter(pk__in=item_ids)))


def recording_stages(*, confirmed: bool) -> list[Stage]:
    return [
        Stage(
            "record", "Recording" if confirmed else "Checking", partial(record_names, confirmed=confirmed), plan_names
        ),
        Stage(
            "refusals",
            "Recording refusals",
            partial(record_refusals, confirmed=confirmed),
            lambda upload: chunks(ids(refusals.unrecorded(upload)), NAMES_PER_JOB),
        ),
        Stage("grades", "Reading grades", partial(record_grade_rows, confirmed=confirmed), plan_grades),
    ]


def plan_names(upload: Upload) -> list[Any]:
    """All that shares a name goes to one job. Jobs hold item ids, since names may identify a person."""
    sites: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    placed = upload.items.filter(kind__in=(Kind.IMAGE, Kind.MASK, Kind.ROW)).exclude(site_name="").exclude(name_key="")
    for pk, site, key in placed.order_by("pk").values_list("pk", "site_name", "name_key"):
        sites[site][key].append(pk)
    return [
        [pk for group in chunk for pk in group]
        for names in sites.values()
        for chunk in chunks(names.values(), NAMES_PER_JOB)
    ]


def plan_grades(upload: Upload) -> list[list[int]]:
    return chunks(ids(upload.items.filter(kind__in=(Kind.GRADE, Kind.ANSWER), content__isnull=False)), 200)


def record_names(upload: Upload, item_ids: list[int], *, confirmed: bool) -> Save:
    def record(items: list[UploadItem]) -> None:
        recorder = Recorder(upload, items[0].site_name, items, confirmed=confirmed)
        recorder.record()
        image = recorder.site.images.filter(name_key=OuterRef("name_key")).values("pk")
        upload.items.filter(pk__in=item_ids).update(image=Subquery(image))

    return recorded(upload, item_ids, record, confirmed)


def record_refusals(upload: Upload, item_ids: list[int], *, confirmed: bool) -> Save:
    return recorded(upload, item_ids, partial(refusals.record_refusals, upload), confirmed)


def record_grade_rows(upload: Upload, item_ids: list[int], *, confirmed: bool) -> Save:
    return recorded(upload, item_ids, partial(record_grades, upload, confirmed=confirmed), confirmed)


def recorded(upload: Upload, item_ids: list[int], record: Callable[[list[UploadItem]], None], confirmed: bool) -> Save:
    def save() -> None:
        if items := list(upload.items.filter(pk__in=item_ids, erased=False).order_by("pk")):
            with transaction.atomic():
                record(items)
                transaction.set_rollback(not confirmed)
            reading.save_items(items, "flag", "erased", "withdrawal", "name_fingerprint")

    return save


def finish_preview(upload: Upload, _: None) -> Save:
    def save() -> None:
        forget(upload, upload.items.filter(erased=True))
        Upload.objects.filter(pk=upload.pk).update(step=Upload.Step.PREVIEWED)

    return save


def finish_applying(upload: Upload, _: None) -> list[Save]:
    def remember() -> None:
        remember_names(upload)
        recodes.remember(upload)
        keyed_rows.clear_used(upload)
        forget(upload, upload.items.filter(erased=True))

    def let_go(item_ids: list[int]) -> None:
        uploads.let_go(upload, upload.items.filter(pk__in=item_ids))

    def close() -> None:
        uploads.close(upload, Upload.Step.APPLIED, sender_of(upload))
        duplicates.start_search(upload.study)

    return [remember, *(partial(let_go, chunk) for chunk in chunks(ids(upload.items.all()), 5000)), close]
