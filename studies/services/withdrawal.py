"""Erasure on withdrawn consent: the one exception to "nothing frozen ever changes"."""

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Count, F, Q, QuerySet

from studies import rights
from studies.jobs import batches
from studies.models import (
    Artifact,
    AuditEvent,
    Cohort,
    CohortMember,
    Image,
    Lesion,
    Patient,
    Run,
    Site,
    Upload,
    UploadItem,
    Withdrawal,
)
from studies.rights import Actor
from studies.services import audit, uploads
from studies.services.identities import fingerprint
from studies.services.studies import lock


def same_person(image: Image) -> tuple[Patient | None, QuerySet[Lesion], QuerySet[Image]]:
    """All that the site holds of the image's patient; with no patient id, of its lesion; else the image alone."""
    patient = image.patient or (image.lesion.patient if image.lesion else None)
    lesions = Lesion.objects.filter(Q(pk=image.lesion_id) | Q(patient=patient, patient__isnull=False))
    belongs = Q(pk=image.pk) | Q(lesion__in=lesions) | Q(patient=patient, patient__isnull=False)
    return patient, lesions, image.site.images.filter(belongs)


@transaction.atomic
def withdraw_consent(*, user: Actor, image: Image) -> Withdrawal:
    rights.require(rights.own_images(user), image.pk)
    study, site = image.study, image.site
    lock(study)
    patient, lesion_query, image_query = same_person(image)
    lesions, images = list(lesion_query), list(image_query)
    ids = {"lesion": {lesion.source_id for lesion in lesions}, "patient": {patient.source_id} if patient else set()}
    names = {image.name_key for image in images} | waiting_names(site, ids)
    known_by = ids | {"name": names, "pixels": {image.pixel_hash for image in images}}
    codes = sorted(image.code for image in images)
    tombstone = site.withdrawals.create(
        code=(patient or image.lesion or image).code,
        image_codes=codes,
        fingerprints=sorted(fingerprint(study, kind, text) for kind, texts in known_by.items() for text in texts),
    )
    mark_cohorts_and_runs(images)
    forget_uploads(site, names, patient)
    site.waiting.filter(name_key__in=names).delete()
    AuditEvent.objects.filter(study=study, subject__in=codes).update(before=None, after=None)
    Image.objects.filter(code__in=codes).delete()
    for record in [*lesions, *([patient] if patient else [])]:
        record.delete()
    audit.record(study, user, "consent withdrawn", tombstone.code, after={"images": codes})
    # Files go last and before the commit: if this fails, the rows remain and erasure can be asked for again.
    uploads.delete_unused_renditions(study, known_by["pixels"])
    for original in {image.original for image in images}:
        if not Image.objects.filter(original=original).exists():
            default_storage.delete(original)
    return tombstone


def waiting_names(site: Site, ids: dict[str, set[str]]) -> set[str]:
    """The names in this person's rows whose images never came."""
    folded = {kind: {text.casefold() for text in texts} for kind, texts in ids.items()}
    rows = site.waiting.values_list("name_key", "content")
    return {key for key, row in rows if any(row.get(kind, "").casefold() in folded[kind] for kind in folded)}


def mark_cohorts_and_runs(images: list[Image]) -> None:
    """Their summary metrics stay, marked. What they learned from the erased images goes."""
    members = CohortMember.objects.filter(image__in=images)
    for cohort_id, count in list(members.values_list("cohort").annotate(Count("pk"))):
        Cohort.objects.filter(pk=cohort_id).update(withdrawn=F("withdrawn") + count)
        runs = Run.objects.filter(cohort=cohort_id)
        runs.update(withdrawn=F("withdrawn") + count)
        for batch_id in list(runs.values_list("batch", flat=True)):
            batches.discard(batch_id, "A patient in its cohort withdrew consent. Start a new run.")
        Artifact.objects.filter(run__in=runs).delete()
    members.delete()


def forget_uploads(site: Site, names: set[str], patient: Patient | None) -> None:
    about = Q(name_key__in=names) | (Q(patient_id__iexact=patient.source_id) if patient else Q())
    here = Q(upload__site=site) | Q(upload__site=None, site_name__in=("", site.name))
    items = UploadItem.objects.filter(about, here, upload__study=site.study)
    for upload in list(Upload.objects.filter(pk__in=items.values("upload"))):
        if upload.open:
            uploads.abandon_upload(user=None, upload=upload)
    items.delete()
