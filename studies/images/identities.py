"""Patients and lesions, found by a site's own ids or by their issued codes."""

from collections.abc import Callable
from typing import Any

from studies.core.errors import Refusal
from studies.images.tombstones import WITHDRAWN, Tombstones
from studies.models import Image, Lesion, Patient, Site, codes


def within_patient(patient_id: str, lesion_id: str) -> str:
    """The id under which a lesion is stored when another patient's has its number."""
    return f"{patient_id}/{lesion_id}"[-200:]


def ids_of(records: Any) -> dict[str, int]:
    found = {}
    for pk, text, code in records.values_list("pk", "source_id", "code"):
        found[text.casefold()] = found[code.casefold()] = pk
    return found


class Identities:
    """One site's patients and lesions. Ids are text, and letter case does not tell them apart."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.patients = ids_of(site.patient_set)
        self.lesions = ids_of(site.lesion_set)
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
            values = values | {"lesion": own} if own.casefold() in self.lesions else values
        lesion = self.find(Lesion, self.lesions, values, "lesion") if "lesion" in values else image.lesion
        if lesion and patient:
            self.give(lesion, patient, image)
        return patient, lesion

    def numbered_lesion(self, image: Image, patient_id: str, number: str) -> str:
        """The first patient to have a lesion of this number keeps it as it is."""
        longer, pk = within_patient(patient_id, number), self.lesions.get(number.casefold())
        if longer.casefold() in self.lesions or self.tombstones.find(self.site, "lesion", number):
            return longer
        if pk is None:
            return number
        lesion = Lesion.objects.get(pk=pk)
        is_theirs = self.claimed.get(pk, lesion.patient_id) == self.patients.get(patient_id.casefold(), 0)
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

    def find(self, model: Any, ids: dict[str, int], values: dict[str, Any], kind: str) -> Any:
        source_id, link = values[kind], values.get(f"{kind}_link", "")
        if not source_id:
            return None
        if source_id.casefold() not in ids:
            self.check_not_issued(model, source_id, kind)
            record = model.objects.create(site=self.site, source_id=source_id, link=link)
            ids[source_id.casefold()] = record.pk
            self.created.add(record)
            self.found(record, True)
            return record
        record = model.objects.get(pk=ids[source_id.casefold()])
        self.found(record, False)
        if link and not record.link:
            record.link = link
            record.save(update_fields=["link"])
        return record

    def check_not_issued(self, model: Any, text: str, kind: str) -> None:
        if codes.is_code(text) and model.objects.filter(site__study=self.site.study_id, code=text.upper()).exists():
            raise Refusal(f"{text} is the code of another site's {kind}.")
