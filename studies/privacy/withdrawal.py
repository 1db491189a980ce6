"""Erasure on withdrawn consent: the one exception to "nothing frozen ever changes"."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from django.core.exceptions import PermissionDenied
from django.db import OperationalError, transaction
from django.db.models import Count, F, Q
from django.template.defaultfilters import pluralize

from analysis.duplicates.glance import glance
from studies.core import audit, leftovers, rights, storage
from studies.core.actors import Actor
from studies.core.errors import Conflict, Refusal
from studies.core.immutability import erasing
from studies.core.paging import chunks
from studies.core.studies import lock
from studies.images import removal, renditions
from studies.images.tombstones import WITHDRAWN, Tombstones, fingerprint, fingerprints
from studies.intake import forgetting, reading, uploads
from studies.jobs import batches
from studies.jobs.pipeline import save_all
from studies.models import (
    Artifact,
    AuditEvent,
    Change,
    Cohort,
    CohortMember,
    Image,
    ReleasedImage,
    Run,
    Site,
    Study,
    Upload,
    UploadItem,
    Withdrawal,
    codes,
)
from studies.privacy import persons
from studies.privacy.persons import Doubt, Person
from studies.runs.trained.records import erase_learned_from

Kind = UploadItem.Kind


@dataclass(frozen=True)
class Erasure:
    tombstone: Withdrawal
    left: list[Doubt]
    repeated: bool = False  # it had been done before, and nothing was left to erase

    @property
    def summary(self) -> str:
        count = len(self.tombstone.image_codes)
        images = f"{count:,} image{pluralize(count)} and everything derived"
        published = f" {warning}" if (warning := release_warning(self.tombstone.image_codes)) else ""
        if self.repeated:
            done = f"This patient was erased on {self.tombstone.created_at:%Y-%m-%d}, and nothing of them is left."
            return done + published
        done = f"Erased {images}." if count else "No image is recorded under that id. The id and its rows were erased."
        return f"{done} Earlier backups still hold them: keep the `withdrawals` table with those.{published}"


def releases_with(image_codes: Collection[str]) -> dict[str, list[str]]:
    """By release, the ids that these images have there."""
    found = defaultdict(list)
    rows = ReleasedImage.objects.filter(code__in=image_codes).order_by("release", "public_id")
    for name, public_id in rows.values_list("release__name", "public_id"):
        found[name].append(public_id)
    return dict(found)


def release_warning(image_codes: Collection[str]) -> str:
    held = [f"The release {name} holds them as {', '.join(ids)}." for name, ids in releases_with(image_codes).items()]
    return " ".join([*held, "An owner has to have them taken down wherever it was published."]) if held else ""


def read_ahead(study: Study) -> None:
    """Open the zips and tables that no preview has reached yet, so that a patient's files and rows can be found."""
    uploads.abandon_forgotten_uploads()
    unread = UploadItem.objects.filter(upload__study=study, upload__step__in=Upload.UNCONFIRMED, outcome="")
    readers = {Kind.ARCHIVE: reading.unpack, Kind.ANNOTATION: reading.unpack, Kind.TABLE: reading.read_rows}
    for kind, read in readers.items():
        for item in list(unread.filter(kind=kind).select_related("upload")):
            with suppress(UploadItem.DoesNotExist):  # abandoned meanwhile
                save = read(item.upload, item.pk)
                with transaction.atomic():
                    lock(study)
                    save_all(save)


def find_patient(*, user: Actor, site: Site, patient_id: str) -> Person:
    """By the site's own id, which also reaches a patient whose rows have come and whose photos have not."""
    rights.require(rights.own_sites(user), site.pk)
    read_ahead(site.study)
    return persons.find_person(site, [patient_id])


def withdraw_patient(*, user: Actor, site: Site, patient_id: str, shown: Collection[str] | None = None) -> Erasure:
    """`shown` has the codes of the images that the user was told would go."""
    rights.require(rights.own_sites(user), site.pk)
    return withdraw(user, site, lambda: persons.find_person(site, [patient_id]), shown)


def withdraw_consent(*, user: Actor, study: Study, code: str, shown: Collection[str] | None = None) -> Erasure:
    """The patient in the image with this code."""
    image = rights.own_images(user).filter(study=study, code=code)
    if (site := Site.objects.filter(images__in=image).first()) is None:
        if tombstone := tombstone_of(user, study, code):
            return Erasure(tombstone, [], repeated=True)
        raise PermissionDenied("Your role does not allow this.")

    def find() -> Person:
        if (found := image.first()) is None:
            raise Conflict("Someone else has just erased this image.")
        return persons.person_in(found)

    return withdraw(user, site, find, shown)


def tombstone_of(user: Actor, study: Study, code: str) -> Withdrawal | None:
    tombstones = Withdrawal.objects.filter(site__in=rights.own_sites(user), site__study=study)
    return next((tombstone for tombstone in tombstones if code in tombstone.image_codes), None)


def earlier_tombstone(person: Person) -> Withdrawal | None:
    tombstones = Tombstones(person.site.study)
    return next(filter(None, (tombstones.find(person.site, "patient", text) for text in person.patient_ids)), None)


def withdraw(user: Actor, site: Site, find: Callable[[], Person], shown: Collection[str] | None) -> Erasure:
    try:
        read_ahead(site.study)
        with transaction.atomic():
            lock(site.study)
            erasure = erase_found(user, find(), shown)
    except OperationalError as error:
        raise Refusal(f"Nothing was erased, because the database cannot be changed: {error}") from None
    try:
        transaction.on_commit(leftovers.sweep)  # again, so that a failure is heard of
    except OSError as error:
        problem = f"The records are erased, but not yet all the files ({error.strerror})."
        raise Refusal(f"{problem} Every command and worker tries again until they are gone.") from None
    return erasure


def erase_found(user: Actor, person: Person, shown: Collection[str] | None) -> Erasure:
    if not (person.has_data or person.patients) and (earlier := earlier_tombstone(person)):
        erase_from_paths(person)
        return Erasure(earlier, [], repeated=True)
    left = persons.doubts(person)
    check_found(person, persons.visible_to(user, left), shown)
    return Erasure(erase(user, person, left), left)


def check_found(person: Person, left: list[Doubt], shown: Collection[str] | None) -> None:
    if shown is not None and set(shown) != {image.code for image in person.images}:
        raise Conflict("Nothing was erased, because this patient's images have changed. Check them again.")
    other_ids = sorted({image.patient.source_id for image, _ in left if image.patient})
    under = f", now under the id {' and '.join(other_ids)}" if other_ids else ""
    hint = f" These may be theirs{under}: {', '.join(image.code for image, _ in left)}." if left else ""
    if not (person.has_data or person.patients):
        raise Refusal(f"Nothing was erased: {person.site} has nothing of a patient with that id.{hint}")
    if left and not person.images and shown is None and not person.awaited_names:
        raise Refusal(f"Nothing was erased: {person.site} has no image under that id.{hint}")


def erase(user: Actor, person: Person, left: list[Doubt], tombstone: Withdrawal | None = None) -> Withdrawal:
    """In the caller's transaction, with the study locked. The files go once that has committed."""
    site = person.site
    study = person.site.study
    images = person.images
    image_codes = [image.code for image in images]
    take_in_former_ids(person)
    tombstone = engrave(person, tombstone or earlier_tombstone(person))
    with erasing():
        erase_learned_from(study, images)
        mark_cohorts_and_runs(images)
        study.summaries.all().delete()
        forget_uploads(person)
        site.waiting.filter(name_key__in=person.names).delete()
        forget_earlier_rows(person)
        AuditEvent.objects.filter(study=study, subject__in=image_codes).update(before=None, after=None)
        Image.objects.filter(code__in=image_codes).delete()
        for record in [*person.lesions, *person.patients]:
            record.delete()
    removal.free_files(study, images)
    left_codes = {"left, but possibly theirs": [image.code for image, _ in left]} if left else {}
    published = {"releases": releases} if (releases := releases_with(image_codes)) else {}
    audit.record(
        study, user, "consent withdrawn", tombstone.code, after={"images": image_codes, **left_codes, **published}
    )
    return tombstone


def take_in_former_ids(person: Person) -> None:
    """Records that their images were once under, and that hold nothing else, go too.

    Such an id may have been a slip, and be another patient's. It is refused from now on only if it lacks or has zeros.
    """
    edits = AuditEvent.objects.filter(study=person.site.study_id, subject__in=[image.code for image in person.images])
    former = {value for before in edits.values_list("before", flat=True) for value in record_codes(before)}
    person.lesions += person.site.lesion_set.filter(code__in=former, images=None)
    in_use = person.site.lesion_set.exclude(pk__in=[lesion.pk for lesion in person.lesions]).exclude(patient=None)
    emptied = person.site.patient_set.filter(code__in=former, images=None).exclude(pk__in=in_use.values("patient"))
    own = set(map(persons.without_zeros, person.patient_ids))
    for patient in emptied.exclude(pk__in=[patient.pk for patient in person.patients]):
        person.patients.append(patient)
        if persons.without_zeros(patient.source_id) in own:
            person.patient_ids.add(patient.source_id)


def record_codes(before: object) -> list[str]:
    return [before[kind] for kind in ("patient", "lesion") if before.get(kind)] if isinstance(before, dict) else []


def engrave(person: Person, tombstone: Withdrawal | None) -> Withdrawal:
    """The person's tombstone, which may be an earlier one that grows."""
    study = person.site.study
    images = person.images
    if tombstone is None:
        code = next(map(str, [*person.patients, *person.lesions, *images]), codes.patient_code())
        tombstone = Withdrawal(site=person.site, code=code, image_codes=[], fingerprints=[])
    pending = UploadItem.objects.filter(pk__in=person.items, name_key__in=person.awaited_names)
    known_by = {
        "patient": person.patient_ids,
        "lesion": person.lesion_ids,
        "name": person.names,
        "pixels": {*removal.pixel_hashes(images), *pending.values_list("pixel_hash", flat=True)},
    }
    marks = {mark for kind, texts in known_by.items() for text in texts for mark in fingerprints(study, kind, text)}
    tombstone.fingerprints = sorted({*tombstone.fingerprints, *marks})
    tombstone.image_codes = sorted({*tombstone.image_codes, *(image.code for image in images)})
    for image in images:
        with suppress(renditions.Unreadable):
            looks = glance(renditions.working_image(study.pk, image.pixel_hash))
            tombstone.glances[fingerprint(study, "name", image.name_key)] = looks
    tombstone.save(update_fields=["fingerprints", "image_codes", "glances"] if tombstone.pk else None)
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


def forget_uploads(person: Person) -> None:
    """Unfinished uploads go on without the person."""
    site = person.site
    theirs = UploadItem.objects.filter(pk__in=person.items)
    for upload in list(site.study.uploads.filter(step__in=Upload.OPEN)):
        own = theirs.filter(upload=upload)
        if upload.step == Upload.Step.APPLYING:
            pixel_hashes = own.exclude(pixel_hash="").values_list("pixel_hash", flat=True)
            leftovers.free(storage.rendition_keys(site.study_id, pixel_hashes))
        own.update(message=WITHDRAWN)
        forgetting.forget(upload, own)
        if upload.site_id in (None, site.pk):  # they may be in a title, another worksheet, or a table that was refused
            forgetting.rewrite_tables(upload, forgetting.held_tables(upload))
            forgetting.list_unknown_columns(upload)
    theirs.exclude(upload__step__in=Upload.OPEN).delete()
    changed_to_others = persons.site_items(site).filter(image__in=persons.former_images(person), row__isnull=False)
    changed_to_others.update(message="")
    erase_from_paths(person)


def forget_earlier_rows(person: Person) -> None:
    """The rows and masks that once waited, and that undoing an upload would bring back."""
    held = Change.objects.filter(kind=Change.Kind.WAITING, site__study=person.site.study_id)
    held = held.filter(Q(site=person.site) | Q(site__name=Site.DEFAULT))
    theirs = [
        pk
        for pk, name, row in held.values_list("pk", "name", "before")
        if name in person.names or person.owns(row.get("patient", ""), row.get("lesion", ""))
    ]
    for ids in chunks(theirs, 5000):
        Change.objects.filter(pk__in=ids).delete()


def erase_from_paths(person: Person) -> None:
    telling = {text for text in {*person.names, *person.lesion_ids} if len(text) >= forgetting.SHORTEST_TELLING_ID}
    theirs = person.site.study.uploads.filter(Q(site=None) | Q(site=person.site))
    forgetting.erase_from_paths(UploadItem.objects.filter(upload__in=theirs), person.patient_ids | telling)
