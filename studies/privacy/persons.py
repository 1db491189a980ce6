"""Finding all that a site holds of one person, and what may or may not be theirs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from studies.core import rights
from studies.core.actors import Actor
from studies.core.studies import site_key
from studies.images.tombstones import id_key
from studies.intake.forgetting import SHORTEST_TELLING_ID, as_words
from studies.models import AuditEvent, DuplicatePair, Image, Lesion, Patient, Site, Upload, UploadItem

NOBODYS = Q(patient=None, lesion__patient=None)


class Sent(NamedTuple):
    """What is read of each of the site's upload items."""

    pk: int
    upload: int
    name_key: str
    patient_id: str
    lesion_id: str
    pending: bool  # refused, or not applied yet


class Doubt(NamedTuple):
    image: Image
    reason: str


@dataclass
class Person:
    """A patient; with no patient id, a lesion or a picture. Ids are as `id_key` gives them."""

    site: Site
    patient_ids: set[str]
    lesion_ids: set[str] = field(default_factory=set)
    images: list[Image] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # of their images, and of their rows whose photos have not come
    patients: list[Patient] = field(default_factory=list)
    lesions: list[Lesion] = field(default_factory=list)
    items: list[int] = field(default_factory=list)  # of uploads

    @property
    def has_data(self) -> bool:
        return bool(self.images or self.names or self.items)

    @property
    def awaited_names(self) -> list[str]:
        return sorted(self.names - {image.name_key for image in self.images})

    def owns(self, patient_id: str, lesion_id: str) -> bool:
        """Whether a row with these ids is theirs."""
        return id_key(patient_id) in self.patient_ids if patient_id else id_key(lesion_id) in self.lesion_ids

    def is_another(self, patient_id: str) -> bool:
        return bool(patient_id) and id_key(patient_id) not in self.patient_ids


def person_in(image: Image) -> Person:
    patient = image.patient or (image.lesion.patient if image.lesion else None)
    return find_person(image.site, [patient.source_id] if patient else [], images=[image])


def find_person(
    site: Site,
    patient_ids: Iterable[str],
    lesion_ids: Iterable[str] = (),
    images: Iterable[Image] = (),
    *,
    with_their_lesions: bool = True,
) -> Person:
    """`with_their_lesions` takes the lesions of the person's images for theirs, whatever ids those have."""
    person = Person(site, set(map(id_key, patient_ids)) - {""}, set(map(id_key, lesion_ids)) - {""}, list(images))
    patients = site.patient_set.values_list("pk", "source_id")
    person.patients = list(site.patient_set.filter(pk__in=[pk for pk, text in patients if person.owns(text, "")]))
    sent = list(sent_to(site))
    clashes = name_clashes(site)
    rows = [
        ("" if (row.upload, row.name_key) in clashes else row.name_key, row.patient_id, row.lesion_id)
        for row in sent
        if row.pending
    ]
    waiting = [
        (key, content.get("patient", ""), content.get("lesion", ""))
        for key, content in site.waiting.values_list("name_key", "content")
    ]
    others_names = {key for key, patient_id, _ in waiting if person.is_another(patient_id)}
    size = None
    while size != (size := (len(person.images), len(person.lesion_ids), len(person.names))):  # each find leads on
        add_lesions(person, [*rows, *waiting], person.images if with_their_lesions else [])
        person.names |= {key for key, *ids in [*rows, *waiting] if key and person.owns(*ids)} - others_names
        add_images(person)
    person.names -= set(site.images.filter(name_key__in=person.names).values_list("name_key", flat=True))
    person.names |= {image.name_key for image in person.images}
    person.items = their_items(person, sent)
    return person


def site_items(site: Site) -> QuerySet[UploadItem]:
    """Those that are the site's, and those whose site is not known yet."""
    unplaced = UploadItem.objects.filter(upload__study=site.study_id, upload__site=None)
    stated = unplaced.values_list("site_name", flat=True).distinct()
    spellings = [name for name in stated if not name or site_key(name) == site_key(site.name)]
    here = Q(upload__site=site) | Q(upload__site=None, site_name__in=spellings)
    return UploadItem.objects.filter(here, upload__study=site.study_id, erased=False)


def name_clashes(site: Site) -> set[tuple[int, str]]:
    """By upload and name: photos that are not the site's image of that name. Their rows say nothing of that image."""
    stored = site.images.filter(name_key=OuterRef("name_key"))
    same = stored.filter(Q(pixel_hash=OuterRef("pixel_hash")) | Q(original_hash=OuterRef("file_hash")))
    other = Q(outcome=UploadItem.Outcome.REFUSED) | Q(~Exists(same), upload__step__in=Upload.OPEN)
    photos = site_items(site).filter(other, Exists(stored), kind=UploadItem.Kind.IMAGE)
    return set(photos.values_list("upload", "name_key"))


def sent_to(site: Site) -> Iterator[Sent]:
    """A row that has no site yet will go to the one that knows its name, or else to the default site."""
    rows = site_items(site).exclude(patient_id="", lesion_id="")
    if site.name != Site.DEFAULT and site.study.sites.count() > 1:
        known = Q(name_key__in=site.images.values("name_key")) | Q(name_key__in=site.waiting.values("name_key"))
        rows = rows.filter(known | ~Q(upload__site=None, site_name="") | Q(name_key=""))
    for *known, outcome, step in rows.values_list(*Sent._fields[:-1], "outcome", "upload__step"):
        yield Sent._make([*known, outcome == UploadItem.Outcome.REFUSED or step in Upload.OPEN])


def add_lesions(person: Person, rows: list[tuple[str, str, str]], images: list[Image]) -> None:
    stated = {id_key(lesion_id) for _, patient_id, lesion_id in rows if patient_id and person.owns(patient_id, "")}
    shown = {image.lesion_id for image in images}
    patients = {patient.pk for patient in person.patients}
    wanted = (person.lesion_ids | stated) - {""}
    theirs = []
    for pk, text, patient in person.site.lesion_set.values_list("pk", "source_id", "patient"):
        if patient in patients or pk in shown or (patient is None and id_key(text) in wanted):
            theirs.append(pk)
        elif patient:
            wanted.discard(id_key(text))
    wanted -= {id_key(lesion_id) for _, patient_id, lesion_id in rows if person.is_another(patient_id)}
    person.lesions = list(Lesion.objects.filter(pk__in=theirs))
    person.lesion_ids |= wanted | {id_key(lesion.source_id) for lesion in person.lesions}


def add_images(person: Person) -> None:
    """An image of no known patient is theirs if their row names it, or if it shows the same picture or lesion."""
    known = [image.pk for image in person.images]
    certain = Q(pk__in=known) | Q(patient__in=person.patients) | Q(lesion__in=person.lesions)
    same = Q(pixel_hash__in={image.pixel_hash for image in person.images})
    same |= Q(pk__in=partners(known, DuplicatePair.Verdict.CONFIRMED))
    likely = Q(site=person.site) & NOBODYS & (same | Q(name_key__in=person.names))
    found = person.site.study.images.filter(certain | likely)
    person.images = list(found.order_by("code"))


def partners(image_ids: list[int], verdict: str) -> set[int]:
    pairs = DuplicatePair.objects.filter(Q(first__in=image_ids) | Q(second__in=image_ids), verdict=verdict)
    return {pk for pair in pairs.values_list("first", "second") for pk in pair}


def their_items(person: Person, sent: list[Sent]) -> list[int]:
    """Their rows; and what shares a name with those or with their images, unless its upload says whose else it is."""
    own = [row for row in sent if person.owns(row.patient_id, row.lesion_id)]
    others = {(row.upload, row.name_key) for row in sent if person.is_another(row.patient_id)}
    others |= stated_elsewhere(person)
    with_own_row = {(row.upload, row.name_key) for row in own if row.name_key}
    items = site_items(person.site)
    named = items.filter(name_key__in=person.names | {key for _, key in with_own_row})
    by_name = [
        pk
        for pk, upload, key, step in named.values_list("pk", "upload", "name_key", "upload__step")
        if (upload, key) not in others
        and (key in person.names or (step in Upload.OPEN and (upload, key) in with_own_row))
    ]
    by_content = items.filter(
        Q(image__in=person.images)
        | Q(pixel_hash__in={image.pixel_hash for image in person.images})
        | Q(file_hash__in={image.original_hash for image in person.images})
    )
    return sorted({*(row.pk for row in own), *by_name, *by_content.values_list("pk", flat=True)})


def stated_elsewhere(person: Person) -> set[tuple[int, str]]:
    """Names that an upload's table puts at other sites only, though their photos have no site yet."""
    rows = UploadItem.objects.filter(upload__study=person.site.study_id, upload__site=None, name_key__in=person.names)
    sites = defaultdict(set)
    for upload, key, name in rows.exclude(site_name="").values_list("upload", "name_key", "site_name"):
        sites[upload, key].add(site_key(name))
    return {group for group, names in sites.items() if site_key(person.site.name) not in names}


def without_zeros(text: str) -> str:
    """A spreadsheet turns 004 into 4."""
    return id_key(text).lstrip("0")


def former_images(person: Person) -> QuerySet[Image]:
    edits = AuditEvent.objects.filter(
        study=person.site.study_id, before__patient__in=[patient.code for patient in person.patients]
    )
    return person.site.images.filter(code__in=edits.values("subject"))


def doubts(person: Person) -> list[Doubt]:
    """Images that erasing the person would leave, and that someone should look at."""
    site = person.site
    theirs = [image.pk for image in person.images]
    stripped = set(map(without_zeros, person.patient_ids))
    namesakes = [pk for pk, text in site.patient_set.values_list("pk", "source_id") if without_zeros(text) in stripped]
    telling = as_words(text for text in person.patient_ids if len(text) >= SHORTEST_TELLING_ID)
    unowned = site.images.filter(NOBODYS)
    sources = site_items(site).filter(kind=UploadItem.Kind.IMAGE, image__in=unowned).values_list("image", "path")
    named = [pk for pk, text in [*unowned.values_list("pk", "name_key"), *sources] if telling.search(text)]
    unplaced = Q(site__name=Site.DEFAULT, name_key__in=person.awaited_names) & NOBODYS
    reasons = {
        "the same picture": Q(pixel_hash__in={image.pixel_hash for image in person.images}),
        "confirmed as the same lesion": Q(pk__in=partners(theirs, DuplicatePair.Verdict.CONFIRMED)),
        "a possible duplicate": Q(pk__in=partners(theirs, DuplicatePair.Verdict.FLAGGED)),
        "once recorded under this id": Q(pk__in=former_images(person)),
        "under an id that differs only in leading zeros": Q(patient__in=namesakes),
        "named with this id, or from a folder that is": Q(pk__in=named),
        "at no site yet, and named in a row of theirs": unplaced,
    }
    others = site.study.images.exclude(pk__in=theirs).select_related("site", "patient").order_by("code")
    found: dict[Image, str] = {}
    for reason, condition in reasons.items():
        for image in others.filter(condition):
            found.setdefault(image, reason)
    return [Doubt(image, reason) for image, reason in found.items()]


def visible_to(user: Actor, doubts: list[Doubt]) -> list[Doubt]:
    sites = set(rights.own_sites(user).values_list("pk", flat=True))
    return [doubt for doubt in doubts if doubt.image.site_id in sites]
