"""Patients and lesions, found by a site's own ids or by their issued codes."""

from collections.abc import Callable, Iterable
from typing import Any

from django.db.models import QuerySet

from studies.core.errors import Refusal
from studies.images.tombstones import WITHDRAWN, Tombstones
from studies.models import Image, Lesion, Patient, Site, codes


def within_patient(patient_id: str, lesion_id: str) -> str:
    """The id under which a lesion is stored when another patient's has its number."""
    return f"{patient_id}/{lesion_id}"[-200:]


class Ids:
    """A site's patients or lesions by folded id or code. They are looked up as needed, since a site may have many."""

    def __init__(self, records: QuerySet[Any]) -> None:
        self.records = records
        self.known: dict[str, int | None] = {}

    def look_up(self, texts: Iterable[str]) -> None:
        """Many at once, ahead of `get`."""
        keys = {text.casefold() for text in texts} - self.known.keys()
        self.known |= dict.fromkeys(keys)
        self.known.update(self.records.filter(id_key__in=keys).order_by("pk").values_list("id_key", "pk"))
        issued = self.records.filter(code__in=[key.upper() for key in keys if codes.is_code(key)])
        self.known.update((code.casefold(), pk) for code, pk in issued.values_list("code", "pk"))

    def get(self, text: str) -> int | None:
        if text.casefold() not in self.known:
            self.look_up([text])
        return self.known[text.casefold()]


class Identities:
    """One site's patients and lesions. Ids are text, and letter case does not tell them apart."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.patients = Ids(site.patient_set.all())
        self.lesions = Ids(site.lesion_set.all())
        self.tombstones = Tombstones(site.study)
        self.created: set[Patient | Lesion] = set()
        self.claimed: dict[int, int] = {}  # lesions given to a patient by images that may not be saved yet
        self.moving: dict[int, str] = {}  # images that are about to get this patient id
        self.found: Callable[[Any, bool], object] = lambda record, created: None  # told before a record changes

    def check_consent(self, values: dict[str, Any]) -> None:
        if self.tombstones.find(self.site, "patient", values.get("patient") or ""):
            raise Refusal(WITHDRAWN)
        if self.tombstones.find(self.site, "lesion", values.get("lesion") or ""):
            taken = "This lesion id belonged to an erased record. Give the lesion another."
            raise Refusal(taken if values.get("patient") else WITHDRAWN)

    def resolve(self, image: Image, values: dict[str, Any]) -> tuple[Patient | None, Lesion | None]:
        """The image's patient and lesion, given `values`. A missing key keeps what it has; a blank clears it."""
        if values.get("lesion_in_patient"):
            values = values | {"lesion": self.numbered_lesion(image, values["patient"], values["lesion"])}
        self.check_consent(values)
        patient = self.find(Patient, self.patients, values, "patient") if "patient" in values else image.patient
        if values.get("lesion") and "patient" not in values and patient:
            own = within_patient(patient.source_id, values["lesion"])
            values = values | {"lesion": own} if self.lesions.get(own) else values
        lesion = self.find(Lesion, self.lesions, values, "lesion") if "lesion" in values else image.lesion
        if lesion and patient:
            self.give(lesion, patient, image)
        return patient, lesion

    def numbered_lesion(self, image: Image, patient_id: str, number: str) -> str:
        """The first patient to have a lesion of this number keeps it as it is."""
        longer = within_patient(patient_id, number)
        pk = self.lesions.get(number)
        if self.lesions.get(longer) or self.tombstones.find(self.site, "lesion", number):
            return longer
        if pk is None:
            return number
        lesion = Lesion.objects.get(pk=pk)
        is_theirs = self.claimed.get(pk, lesion.patient_id) == (self.patients.get(patient_id) or 0)
        is_its_own = pk == image.lesion_id and pk not in self.claimed and self.all_go_along(lesion, patient_id, image)
        return number if is_theirs or is_its_own else longer

    def all_go_along(self, lesion: Lesion, patient_id: str, image: Image) -> bool:
        others = lesion.images.exclude(pk=image.pk).values_list("pk", flat=True)
        return all(self.moving.get(pk) == patient_id.casefold() for pk in others)

    def give(self, lesion: Lesion, patient: Patient, image: Image) -> None:
        """A lesion changes patient only together with all its images."""
        if self.claimed.get(lesion.pk, lesion.patient_id) != patient.pk:
            is_free = lesion.patient_id is None or self.all_go_along(lesion, patient.source_id, image)
            if lesion.pk in self.claimed or not is_free:
                raise Refusal(f"Lesion {lesion.source_id} is listed under two patients.")
            lesion.patient = patient
            lesion.save(update_fields=["patient"])
        self.claimed[lesion.pk] = patient.pk

    def find(self, model: Any, ids: Ids, values: dict[str, Any], kind: str) -> Any:
        source_id = values[kind]
        link = values.get(f"{kind}_link", "")
        if not source_id:
            return None
        if (pk := ids.get(source_id)) is None:
            self.check_not_issued(model, source_id, kind)
            record = model.objects.create(site=self.site, source_id=source_id, link=link)
            ids.known[source_id.casefold()] = record.pk
            self.created.add(record)
            self.found(record, True)
            return record
        record = model.objects.get(pk=pk)
        self.found(record, False)
        if link and not record.link:
            record.link = link
            record.save(update_fields=["link"])
        return record

    def check_not_issued(self, model: Any, text: str, kind: str) -> None:
        if codes.is_code(text) and model.objects.filter(site__study=self.site.study_id, code=text.upper()).exists():
            raise Refusal(f"{text} is the code of another site's {kind}.")
