"""Erasure on withdrawn consent: the one exception to "nothing frozen ever changes"."""

from dataclasses import dataclass

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Count, F, Q, QuerySet

from studies import rights
from studies.errors import Refusal
from studies.intake.leftovers import delete_unused_renditions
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
from studies.models.codes import patient_code
from studies.rights import Actor
from studies.services import audit, uploads
from studies.services.identities import Identities, fingerprint
from studies.services.studies import lock


@dataclass(frozen=True)
class Person:
    """All that a site holds of one patient; with no patient id, of one lesion or one picture."""

    site: Site
    patient_id: str
    lesions: list[Lesion]
    images: list[Image]
    names: set[str]  # of their images, and of rows whose images are missing

    @property
    def patient(self) -> Patient | None:
        return patient_named(self.site, self.patient_id)


def patient_named(site: Site, source_id: str) -> Patient | None:
    return Patient.objects.filter(pk=Identities(site).patients.get(source_id.casefold(), 0)).first()


def find_person(site: Site, patient_id: str, image: Image | None = None) -> Person:
    patient = patient_named(site, patient_id)
    theirs = Q(patient=patient, patient__isnull=False)
    lesions = list(Lesion.objects.filter(theirs | Q(pk=image.lesion_id if image else 0)))
    ids = {"patient": {patient_id.casefold()} - {""}, "lesion": {lesion.source_id.casefold() for lesion in lesions}}
    waiting = site.waiting.values_list("name_key", "content")
    names = {key for key, row in waiting if any(row.get(kind, "").casefold() in ids[kind] for kind in ids)}
    if patient_id:  # a refused row may be all that ties an image to them
        names |= set(
            site_items(site).filter(patient_id__iexact=patient_id, outcome="refused").values_list("name_key", flat=True)
        )
    certain = site.images.filter(theirs | Q(lesion__in=lesions) | Q(pk=image.pk if image else 0))
    unowned = Q(patient=None, lesion__patient=None) & (
        Q(name_key__in=names) | Q(pixel_hash__in=certain.values("pixel_hash"))
    )
    images = list(site.images.filter(Q(pk__in=certain) | unowned).order_by("code"))
    names -= set(site.images.filter(name_key__in=names).values_list("name_key", flat=True))
    return Person(site, patient_id, lesions, images, names | {image.name_key for image in images})


def person_in(image: Image) -> Person:
    patient = image.patient or (image.lesion.patient if image.lesion else None)
    return find_person(image.site, patient.source_id if patient else "", image)


@transaction.atomic
def withdraw_consent(*, user: Actor, image: Image) -> Withdrawal:
    rights.require(rights.own_images(user), image.pk)
    lock(image.study)
    return erase(user, person_in(image))


@transaction.atomic
def withdraw_patient(*, user: Actor, site: Site, patient_id: str) -> Withdrawal:
    """By the site's own id, which also reaches a patient whose rows have come and whose images have not."""
    rights.require(rights.own_sites(user), site.pk)
    lock(site.study)
    person = find_person(site, " ".join(patient_id.split()))
    if not (person.names or person.patient):
        raise Refusal(f"{site} has nothing of a patient with that id.")
    return erase(user, person)


def erase(user: Actor, person: Person) -> Withdrawal:
    site, study, patient = person.site, person.site.study, person.patient
    lesions, images, names = person.lesions, person.images, person.names
    ids = {"lesion": {lesion.source_id for lesion in lesions}, "patient": {person.patient_id} - {""}}
    known_by = ids | {"name": names, "pixels": {image.pixel_hash for image in images}}
    codes = sorted(image.code for image in images)
    tombstone = site.withdrawals.create(
        code=str(next(filter(None, [patient, *lesions, *images, patient_code()]))),
        image_codes=codes,
        fingerprints=sorted(fingerprint(study, kind, text) for kind, texts in known_by.items() for text in texts),
    )
    mark_cohorts_and_runs(images)
    forget_uploads(person)
    site.waiting.filter(name_key__in=names).delete()
    AuditEvent.objects.filter(study=study, subject__in=codes).update(before=None, after=None)
    Image.objects.filter(code__in=codes).delete()
    for record in [*lesions, *([patient] if patient else [])]:
        record.delete()
    audit.record(study, user, "consent withdrawn", tombstone.code, after={"images": codes})
    # Files go last and before the commit: if this fails, the rows remain and erasure can be asked for again.
    delete_unused_renditions(study, known_by["pixels"])
    for original in {image.original for image in images}:
        if not Image.objects.filter(original=original).exists():
            default_storage.delete(original)
    return tombstone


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


def site_items(site: Site) -> QuerySet[UploadItem]:
    here = Q(upload__site=site) | Q(upload__site=None, site_name__in=("", site.name))
    return UploadItem.objects.filter(here, upload__study=site.study)


def forget_uploads(person: Person) -> None:
    by_id = Q(patient_id__iexact=person.patient_id) if person.patient_id else Q()
    items = site_items(person.site).filter(Q(name_key__in=person.names) | by_id)
    for upload in list(Upload.objects.filter(pk__in=items.values("upload"))):
        if upload.open:
            uploads.abandon_upload(user=None, upload=upload)
    items.delete()
