"""Tombstones as the rows of a table, which carries withdrawals into a study that was restored from an older backup."""

from contextlib import suppress
from datetime import UTC, datetime

from django.template.defaultfilters import pluralize

from studies.core import rights
from studies.core.actors import Actor, sender_of
from studies.core.errors import Refusal
from studies.core.studies import create_site, find_site
from studies.images.details import edit_image
from studies.images.tombstones import check_of, fingerprints
from studies.models import Site, Upload, UploadItem, Withdrawal
from studies.privacy import persons, withdrawal

Outcome = UploadItem.Outcome


def record_withdrawals(upload: Upload, items: list[UploadItem]) -> None:
    for item in items:
        try:
            item.report(*record_withdrawal(upload, item.content))
        except Refusal as refusal:
            item.report(Outcome.REFUSED, str(refusal))


def record_withdrawal(upload: Upload, row: dict[str, str]) -> tuple[str, str]:
    study = upload.study
    user = sender_of(upload)
    if not rights.has_role(user, study, rights.OWNERS):
        raise Refusal("Only owners apply a table of withdrawals.")
    code = row["withdrawal"].upper()
    lists = [row.get(column, "") for column in ("images", "fingerprints", "glances")]
    if row["check"].lower() != check_of(study, row["their_site"], code, *lists):
        raise Refusal("This row is from another study, or has been changed or cut short. Export the table again.")
    site = find_site(study, row["their_site"]) or create_site(user=user, study=study, name=row["their_site"])
    image_codes = lists[0].upper().split()
    marks = set(lists[1].lower().split())
    glances = lists[2].lower().split()
    tombstone = site.withdrawals.filter(code=code).first()
    person = person_known_by(site, image_codes, marks)
    if tombstone and marks <= set(tombstone.fingerprints) and not (person.images or person.patients):
        return Outcome.UNCHANGED, ""
    tombstone = tombstone or Withdrawal(site=site, code=code, image_codes=[], fingerprints=[])
    if tombstone.pk is None:
        with suppress(ValueError):  # a spreadsheet has spelled it otherwise
            tombstone.created_at = datetime.fromisoformat(row.get("date", "")).astimezone(UTC)
    tombstone.image_codes += image_codes
    tombstone.fingerprints += marks
    tombstone.glances |= dict(pair.split(":") for pair in glances)
    spared = spare_corrected(user, person, tombstone)
    person = person_known_by(site, image_codes, marks) if spared else person
    withdrawal.erase(user, person, [*spared, *persons.doubts(person)], tombstone)
    erased, kept = (", ".join(map(str, images)) for images in (person.images, [image for image, _ in spared]))
    sentences = [
        erased and f"Erases {len(person.images):,} image{pluralize(person.images)} at {site} for good: {erased}.",
        kept
        and f"These stay, without their ids, since the withdrawal did not take them: {kept}. Check whose they are.",
    ]
    return Outcome.CHANGED if erased or kept else Outcome.ADDED, " ".join(filter(None, sentences))


def spare_corrected(user: Actor, person: persons.Person, tombstone: Withdrawal) -> list[persons.Doubt]:
    """An older image that the withdrawal did not erase had been given to another patient by then."""
    older = [image for image in person.images if image.created_at < tombstone.created_at]
    spared = [image for image in older if image.code not in tombstone.image_codes and (image.patient or image.lesion)]
    for image in spared:
        edit_image(user=user, image=image, cells={"patient": "", "lesion": ""})
    return [persons.Doubt(image, "once recorded under this id") for image in spared]


def person_known_by(site: Site, image_codes: list[str], marks: set[str]) -> persons.Person:
    def known(kind: str, text: str) -> bool:
        return not marks.isdisjoint(fingerprints(site.study, kind, text))

    sent = list(persons.sent_to(site))
    waiting = list(site.waiting.values_list("content", flat=True))

    def ids(kind: str) -> list[str]:
        recorded = getattr(site, f"{kind}_set").values_list("source_id", flat=True)
        stated = {*(getattr(row, f"{kind}_id") for row in sent), *(row.get(kind, "") for row in waiting)}
        return [text for text in {*recorded, *stated} if known(kind, text)]

    unowned = site.images.filter(persons.NOBODYS).values_list("code", "pixel_hash")
    theirs = [*image_codes, *(code for code, pixel_hash in unowned if known("pixels", pixel_hash))]
    images = site.study.images.filter(code__in=theirs)
    return persons.find_person(site, ids("patient"), ids("lesion"), images, with_their_lesions=False)
