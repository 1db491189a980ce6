"""Writing one site's share of an upload into the study. A preview does the very same, and rolls it back."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from studies.core import audit, diagnoses
from studies.core.actors import sender_of
from studies.core.errors import Refusal
from studies.core.studies import create_site, find_site
from studies.formats.masks import fit_mask
from studies.images import details
from studies.images.rejection import inherit_rejections
from studies.images.variables import WORDING
from studies.intake.consent import Consent
from studies.intake.imported_borders import MaskRecorder
from studies.intake.mending import MENDS, mend
from studies.intake.tables import upload_variables
from studies.models import AuditEvent, Border, Damage, Image, Lesion, Patient, Site, Upload, UploadItem, Waiting

Kind, Outcome = UploadItem.Kind, UploadItem.Outcome
ROW = "row"
NOT_AS_PREVIEWED = "The study has changed since the preview. Upload this again to see what it would do now."


def refuse(items: list[UploadItem], message: str) -> None:
    for item in items:
        item.report(Outcome.REFUSED, message)


def merged(older: dict[str, Any], newer: dict[str, Any]) -> dict[str, Any]:
    """Newer values win, except that `mel` does not blur a known "Melanoma in situ"."""
    values, own = older | newer, dict(newer.get("values", {}))
    if "diagnosis" in newer and diagnoses.within(older.get("diagnosis", ""), newer["diagnosis"]):
        values["diagnosis"] = older["diagnosis"]
        if older["diagnosis"] != newer["diagnosis"]:
            own.pop(WORDING, None)
    return values | ({"values": older.get("values", {}) | own} if "values" in values else {})


def compared(values: dict[str, Any]) -> dict[str, str]:
    flat = values | values.get("values", {})
    return {field: str(value).casefold() for field, value in flat.items() if field not in ("values", WORDING)}


def agreed_values(rows: list[UploadItem]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for row in rows:
        one_way, other_way = merged(values, row.content), merged(row.content, values)
        if field := next((key for key, _ in compared(one_way).items() - compared(other_way).items()), None):
            raise Refusal(f"Rows {', '.join(str(row.row) for row in rows[:10])} name this image and differ in {field}.")
        values = one_way
    return values


def move_values(old: Patient | Lesion | None, new: Patient | Lesion | None) -> None:
    """To the same id's record at another site. They leave the old one with its last image."""
    if old and new and old.values:
        new.values = old.values | new.values
        new.save(update_fields=["values"])
        type(old).objects.filter(pk=old.pk, images=None).update(values={})


class Recorder:
    def __init__(self, upload: Upload, site_name: str, items: list[UploadItem], *, confirmed: bool) -> None:
        self.upload, self.user, self.confirmed = upload, sender_of(upload), confirmed
        self.site = find_site(upload.study, site_name) or create_site(
            user=self.user, study=upload.study, name=site_name
        )
        self.editor = details.Editor(self.site, upload_variables(upload))
        self.identities = self.editor.identities
        self.consent = Consent(upload, self.site, self.identities.tombstones)
        self.shown = {item.pk: (item.outcome, item.message) for item in items}
        self.items: dict[str, list[UploadItem]] = defaultdict(list)
        for item in items:
            self.items[item.name_key].append(item)
        self.moved: dict[str, details.Changes] = {}
        if upload.site is None and (default := find_site(upload.study, Site.DEFAULT)) and default != self.site:
            self.adopt_from(default)
        known = self.site.images.filter(name_key__in=self.items).select_related("patient", "lesion")
        self.images = {image.name_key: image for image in known}
        self.waiting: dict[str, dict[str, Waiting]] = defaultdict(dict)
        for waiting in self.site.waiting.filter(name_key__in=self.items):
            self.waiting[waiting.name_key][waiting.slot] = waiting
        self.identities.moving = {
            self.images[item.name_key].pk: item.content["patient"].casefold()
            for item in items
            if item.name_key in self.images and "patient" in (item.content or {})
        }
        twins = upload.study.images.filter(pixel_hash__in={item.pixel_hash for item in items})
        self.damaged = set(Damage.objects.filter(image__in=twins).values_list("image", flat=True))
        self.originals = dict(twins.exclude(pk__in=self.damaged).values_list("original_hash", "original"))
        self.masks = MaskRecorder(upload, known)
        self.events: list[AuditEvent] = []

    def adopt_from(self, default: Site) -> None:
        """What arrived with no site goes to the site that a table now names."""
        here = self.site.images.filter(name_key__in=self.items).values_list("name_key", flat=True)
        keys = self.items.keys() - set(here)
        for image in default.images.filter(name_key__in=keys).select_related("patient", "lesion"):
            items = self.items[image.name_key]
            if any(item.pixel_hash not in ("", image.pixel_hash) for item in items):
                keys.discard(image.name_key)
            elif any("site" in (item.content or {}) for item in items) and not any(map(self.consent.by_id, items)):
                ids = {kind: getattr(getattr(image, kind), "source_id", "") for kind in ("patient", "lesion")}
                with suppress(Refusal):  # its row is refused for the same reason
                    records = self.identities.resolve(image, ids)
                    before = image.patient, image.lesion
                    image.site, (image.patient, image.lesion) = self.site, records
                    image.save()
                    for old, new in zip(before, records, strict=True):
                        move_values(old, new)
                    self.moved[image.name_key] = {"site": (default.name, self.site.name)}
        taken = self.site.waiting.filter(name_key__in=keys).values("name_key")
        default.waiting.filter(name_key__in=keys).exclude(name_key__in=taken).update(site=self.site)

    def record(self) -> None:
        for key, items in self.items.items():
            self.record_name(key, items)
        added = Image.objects.bulk_create([image for image in self.images.values() if image.pk is None])
        self.editor.finish()
        AuditEvent.objects.bulk_create(self.events)
        inherit_rejections(self.user, self.upload.study, added)
        self.masks.save()
        self.site.waiting.filter(name_key__in=self.waiting.keys() & self.images.keys()).delete()

    def record_name(self, key: str, items: list[UploadItem]) -> None:
        waiting_patient = self.waiting[key][ROW].content.get("patient", "") if ROW in self.waiting[key] else ""
        if objection := self.consent.objection(key, items, self.images.get(key), waiting_patient):
            for item in items:
                item.erased = True
            return refuse(items, objection)
        readable = [item for item in items if item.content is not None]
        files, rows, masks = ([i for i in readable if i.kind == kind] for kind in (Kind.IMAGE, Kind.ROW, Kind.MASK))
        try:
            if key in self.images and any(item.kind == Kind.IMAGE and item.content is None for item in items):
                raise Refusal("The site has an image of this name, and this upload's file of that name cannot be read.")
            self.record_image(key, files)
        except Refusal as refusal:
            return refuse(readable, str(refusal))
        by_slot = defaultdict(list)
        for item in masks:
            name = self.upload.borders if item.content["kind"] == Border.Kind.LESION else Border.MANUAL
            by_slot[f"{item.content['kind']}:{name}"].append(item)
        for slot in sorted({ROW, *by_slot, *self.waiting[key]}):
            arrived = rows if slot == ROW else by_slot[slot]
            try:
                self.record_rows(key, arrived) if slot == ROW else self.record_masks(key, slot, arrived)
            except Refusal as refusal:
                refuse(arrived, str(refusal))
                if files and not arrived:
                    files[0].message += f" Its {'row' if slot == ROW else 'mask'}, sent earlier, is refused: {refusal}"
        if files and not rows and ROW not in self.waiting[key] and files[0].outcome == Outcome.ADDED:
            files[0].message = f"No table row describes this image yet.{files[0].message}"
        return None

    def record_image(self, key: str, files: list[UploadItem]) -> None:
        hashes, known = {item.pixel_hash for item in files}, self.images.get(key)
        if known and hashes - {known.pixel_hash}:
            raise Refusal("The site has another image of this name. Rename the new one, with its row and mask.")
        if len(hashes) > 1:
            raise Refusal(f"Different images have this name: {' and '.join(item.path for item in files[:5])}.")
        for item in files:
            item.report(Outcome.UNCHANGED)
        if files and known and known.pk in self.damaged:
            self.mend(known, files[0])
        if files and not known:
            first = files[0]
            if self.confirmed and self.shown[first.pk][0] != Outcome.ADDED:
                raise Refusal(NOT_AS_PREVIEWED)
            self.images[key] = image = Image(study=self.upload.study, site=self.site, name_key=key, **first.content)
            image.source_name, image.pixel_hash = first.name, first.pixel_hash
            image.original = self.originals.setdefault(image.original_hash, first.file)
            self.events.append(audit.event(image.study, self.user, "image added", image.code))
            first.report(Outcome.ADDED)

    def mend(self, image: Image, file: UploadItem) -> None:
        if not self.confirmed:
            file.report(Outcome.CHANGED, MENDS)
        elif self.shown[file.pk][0] == Outcome.CHANGED:  # and so its renditions have been stored anew
            mend(self.user, image, file)
            file.report(Outcome.CHANGED, MENDS)

    def record_rows(self, key: str, rows: list[UploadItem]) -> None:
        earlier, image = self.waiting[key].get(ROW), self.images.get(key)
        values = merged(earlier.content if earlier else {}, agreed_values(rows))
        if image is None:
            return self.keep_waiting(key, ROW, rows, values)
        changes = self.editor.differences(image, merged({"diagnosis": image.diagnosis}, values))
        listed = self.moved.get(key, {}) | changes
        message = details.describe(listed)
        if self.confirmed and details.describe(changes) and any(self.shown[row.pk][1] != message for row in rows):
            raise Refusal(NOT_AS_PREVIEWED)
        if listed:
            self.editor.assign(image, changes)
        if image.pk and listed:
            image.study = self.upload.study
            self.events.append(self.editor.event(self.user, image, listed))
        outcome = Outcome.CHANGED if message else Outcome.ADDED if listed or not image.pk else Outcome.UNCHANGED
        if outcome != Outcome.CHANGED and values.get("diagnosis", image.diagnosis) != image.diagnosis:
            message = f"The more specific {diagnoses.name(image.diagnosis)} stays. Its page can change it."
        for row in rows:
            row.report(outcome, message)
        return None

    def record_masks(self, key: str, slot: str, masks: list[UploadItem]) -> None:
        if len({bytes(item.mask or b"") for item in masks}) > 1:
            raise Refusal(f"Different masks are for this image: {' and '.join(item.path for item in masks[:5])}.")
        source = masks[0] if masks else self.waiting[key][slot]
        facts = source.content | {"frame": source.content["frame"] or self.upload.mask_frame}
        data, image = bytes(source.mask or b""), self.images.get(key)
        if image is None:
            return self.keep_waiting(key, slot, masks, facts, data)
        outcome, message = self.masks.add(image, slot, fit_mask(data, facts, image), facts["area"])
        for item in masks:
            item.report(outcome, message)
        return None

    def keep_waiting(
        self, key: str, slot: str, items: list[UploadItem], content: Any, mask: bytes | None = None
    ) -> None:
        if items:
            waiting = self.waiting[key].get(slot) or Waiting(site=self.site, name_key=key, slot=slot)
            waiting.content, waiting.mask = content, mask
            waiting.save()
        for item in items:
            item.report(Outcome.WAITING, "No image has this name yet. This is kept, and is used when one arrives.")
