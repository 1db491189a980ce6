"""Editing an image's details."""

from collections.abc import Collection
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from studies.core import audit, diagnoses, rights
from studies.core.actors import Actor
from studies.core.edits import Seen, own_changes
from studies.core.errors import Refusal
from studies.core.studies import lock
from studies.images import variables, visits
from studies.images.cells import is_missing, read
from studies.images.columns import PARSERS, is_blank
from studies.images.identities import Identities
from studies.images.variables import WORDING, Catalog
from studies.models import AuditEvent, Image, Lesion, Patient, Site, Study, Variable

IDS = ("patient", "lesion")
MOST_AT_ONCE = 1000
Changes = dict[str, tuple[Any, Any]]


class Editor:
    """Changes one site's images, with their lesions' and patients' values."""

    def __init__(self, site: Site, catalog: Catalog) -> None:
        self.variables = catalog
        self.identities = Identities(site)
        self.stated: dict[tuple[object, str], Any] = {}  # for lesions and patients, which images share
        self.touched: list[tuple[Image, Patient | None, Lesion | None]] = []

    def differences(self, image: Image, values: dict[str, Any]) -> Changes:
        """The old and new value of all that `values` would change."""
        patient, lesion = self.identities.resolve(image, values)
        wanted = {"patient": patient, "lesion": lesion} | {key: values[key] for key in Image.DETAILS if key in values}
        pairs = {field: (getattr(image, field), new) for field, new in wanted.items()}
        for name, new in values.get("values", {}).items():
            variable = variables.find(self.variables, name)
            record = variables.holder(variable.of, image, patient, lesion)
            if record is None and new is not None:
                raise Refusal(f"{variable.title} is of the {variable.of}, and this image has no {variable.of} id.")
            if variable.of != Variable.Of.IMAGE and self.stated.setdefault((record, name), new) != new:
                raise Refusal(f"Another row gives this image's {variable.of} another value of {name}.")
            pairs[name] = (self.current(record).get(name), new)
        return {field: (old, new) for field, (old, new) in (pairs | wording(image, pairs)).items() if old != new}

    def clearing(self, image: Image, blanks: dict[str, Any]) -> Changes:
        """What these blanks would clear, of the variables that may be left empty."""
        wanted = {name: blank for name, blank in (blanks | blanks["values"]).items() if name in self.variables}
        optional = {name: blank for name, blank in wanted.items() if not self.variables[name].required}
        return {name: (variables.value_of(image, self.variables[name]), blank) for name, blank in optional.items()}

    def current(self, record: Image | Lesion | Patient | None) -> dict[str, Any]:
        if record and not isinstance(record, Image):  # another of its images may have changed it just now
            record.refresh_from_db(fields=["values"])
        return record.values if record else {}

    def assign(self, image: Image, changes: Changes) -> None:
        """Saves it too, unless it is new."""
        self.touched.append((image, image.patient, image.lesion))
        fields = {field for field in changes if field in IDS or self.variables[field].column}
        for field in fields:
            setattr(image, field, changes[field][1])
        for name in changes.keys() - fields:
            record: Any = variables.holder(self.variables[name].of, image, image.patient, image.lesion)
            values = self.current(record) | {name: changes[name][1]}
            record.values = {key: value for key, value in values.items() if value is not None}
            if record is not image:
                record.save(update_fields=["values"])
        if image.pk and changes:
            image.save(update_fields=[*fields, "values"])
            for kind in fields.intersection(IDS):
                self.carry_over(*changes[kind])
        self.touched.append((image, image.patient, image.lesion))

    def carry_over(self, old: Patient | Lesion | None, new: Patient | Lesion | None) -> None:
        """When every image has left a record for one that is new, its id was corrected, and its values go along."""
        if old and new and new in self.identities.created and not old.images.exists():
            pass_on_values(old, new)

    def finish(self) -> None:
        """Once every image is saved."""
        if self.touched:
            visits.count_days(visits.of_persons(*zip(*self.touched, strict=True)), self.variables)


def edit_event(user: Actor, image: Image, changes: Changes, catalog: Catalog) -> AuditEvent:
    def plain(field: str, value: Any) -> Any:  # a patient or a lesion becomes its issued code
        if value is not None and field in catalog and catalog[field].identifying:
            return "(not recorded here)"
        return value if value is None or isinstance(value, float) else str(value)

    listed = {field: pair for field, pair in changes.items() if field != WORDING or "diagnosis" not in changes}
    before, after = ({field: plain(field, pair[side]) for field, pair in listed.items()} for side in (0, 1))
    return audit.event(image.study, user, "image edited", image.code, before, after)


def pass_on_values(old: Patient | Lesion, new: Patient | Lesion) -> None:
    """To another record of the same person or lesion, whose own values count first."""
    for record in (old, new):
        record.refresh_from_db(fields=["values"])
    if old.values:
        new.values = old.values | new.values
        new.save(update_fields=["values"])


def wording(image: Image, pairs: Changes) -> Changes:
    """It goes with the diagnosis. Another spelling of the same one changes nothing."""
    old = image.values.get(WORDING)
    before, after = pairs.get("diagnosis", ("", ""))
    new = pairs.get(WORDING, (None, None))[1]
    if before != after:
        return {WORDING: (old, new)}
    return {WORDING: (old, old or new)} if "diagnosis" in pairs else {}


def shown(field: str, value: Any) -> str:
    """For someone who may see source ids."""
    if field == "diagnosis":
        return diagnoses.name(value or "") or "unknown"
    return variables.as_text(getattr(value, "source_id", value)) or "unknown"


def replacing(changes: Changes) -> Changes:
    """Those that take the place of a stored value."""
    return {field: pair for field, pair in changes.items() if pair[0] not in (None, "") and field != WORDING}


def describe(changes: Changes) -> str:
    return "; ".join(
        f"{field.replace('_', ' ')}: {shown(field, old)} → {shown(field, new)}"
        for field, (old, new) in replacing(changes).items()
    )


def as_cells(image: Image, catalog: Catalog) -> dict[str, str]:
    """All that can be edited, as text that reads back to the same values."""
    cells = {kind: getattr(getattr(image, kind), "source_id", "") for kind in IDS}
    cells |= {
        name: variables.as_text(variables.value_of(image, own)) for name, own in variables.editable(catalog).items()
    }
    return cells | {"diagnosis": diagnoses.spelled(image.diagnosis)}


def read_cells(cells: dict[str, str], catalog: Catalog) -> dict[str, Any]:
    """As a table's are read, except that a blank clears its field."""
    found: dict[str, Any] = {"values": {WORDING: cells["diagnosis"].strip() or None} if "diagnosis" in cells else {}}
    for name, text in cells.items():
        variable = None if name in IDS else variables.find(variables.editable(catalog), name)
        try:
            if variable is None:
                found[name] = "" if is_blank(text) else PARSERS[name](text.strip())
            else:
                (found if variable.column else found["values"])[variable.name] = read_cell(variable, text)
        except Refusal as refusal:
            raise Refusal(f"{variable.title if variable else name.capitalize()}: {refusal}") from None
    return found


def read_cell(variable: Variable, text: str) -> Any:
    if not is_missing(variable, text):
        return read(variable, text.replace("\0", ""))
    if variable.required:
        raise Refusal("it is required, so it cannot be cleared.")
    return "" if variable.column and variable.type != Variable.Type.NUMBER else None


def going_along(image: Image) -> list[Image]:
    """The images whose patient changes when this one's does: its lesion's others."""
    return list(image.lesion.images.exclude(pk=image.pk).order_by("name_key")) if image.lesion else []


@transaction.atomic
def edit_image(*, user: Actor, image: Image, cells: dict[str, str], seen: Seen = None) -> Image:
    rights.require(rights.own_images(user), image.pk)
    lock(image.study)
    image, catalog = Image.objects.get(pk=image.pk), variables.catalog(image.study)
    if seen is not None:
        cells = own_changes(as_cells(image, catalog), cells, seen)
    values = read_cells(cells, catalog)
    editor = Editor(image.site, catalog)
    edits = {image: values}
    if values.get("patient") and "lesion" not in values:
        edits |= {other: {"patient": values["patient"]} for other in going_along(image)}
        editor.identities.moving = {other.pk: values["patient"].casefold() for other in edits}
    apply(user, editor, edits)
    return image


@transaction.atomic
def set_value(*, user: Actor, study: Study, codes: Collection[str], name: str, text: str) -> int:
    """Of one variable for many images: all of them, or none. Returns how many changed."""
    rights.require_role(user, study, rights.UPLOADERS)
    lock(study)
    if not 0 < len(codes) <= MOST_AT_ONCE:
        raise Refusal(f"Choose 1 to {MOST_AT_ONCE:,} images.")
    images = list(rights.own_images(user).filter(study=study, code__in=codes).select_related("site", "study"))
    if len(images) < len(set(codes)):
        raise PermissionDenied("Some of these images are gone, or are not your site's.")
    catalog = variables.catalog(study)
    values = read_cells({variables.find(catalog, name).name: text}, catalog)
    by_site = {site: [image for image in images if image.site == site] for site in {image.site for image in images}}
    return sum(apply(user, Editor(site, catalog), dict.fromkeys(own, values)) for site, own in by_site.items())


def apply(user: Actor, editor: Editor, edits: dict[Image, dict[str, Any]]) -> int:
    count = 0
    for image, values in edits.items():
        if changes := editor.differences(image, values):
            editor.assign(image, changes)
            edit_event(user, image, changes, editor.variables).save()
            count += 1
    editor.finish()
    return count
