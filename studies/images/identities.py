"""Patients and lesions, found by a site's own ids."""

from typing import Any

from studies.core.errors import Refusal
from studies.images.tombstones import WITHDRAWN, Tombstones
from studies.models import Image, Lesion, Patient, Site


class Identities:
    """One site's patients and lesions. Ids are text, and letter case does not tell them apart."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.patients = {text.casefold(): pk for pk, text in site.patient_set.values_list("pk", "source_id")}
        self.lesions = {text.casefold(): pk for pk, text in site.lesion_set.values_list("pk", "source_id")}
        self.tombstones = Tombstones(site.study)
        self.created: set[Patient | Lesion] = set()
        self.claimed: dict[int, int] = {}  # lesions given to a patient by images that may not be saved yet
        self.moving: dict[int, str] = {}  # images that are about to get this patient id

    def check_consent(self, values: dict[str, Any]) -> None:
        if self.tombstones.find(self.site, "patient", values.get("patient") or ""):
            raise Refusal(WITHDRAWN)
        if self.tombstones.find(self.site, "lesion", values.get("lesion") or ""):
            taken = "This lesion id belonged to an erased record. Give the lesion another."
            raise Refusal(taken if values.get("patient") else WITHDRAWN)

    def resolve(self, image: Image, values: dict[str, Any]) -> tuple[Patient | None, Lesion | None]:
        """The image's patient and lesion, given `values`. A missing key keeps what it has; a blank clears it."""
        self.check_consent(values)
        patient = self.find(Patient, self.patients, values, "patient") if "patient" in values else image.patient
        lesion = self.find(Lesion, self.lesions, values, "lesion") if "lesion" in values else image.lesion
        if lesion and patient:
            self.give(lesion, patient, image)
        return patient, lesion

    def give(self, lesion: Lesion, patient: Patient, image: Image) -> None:
        """A lesion changes patient only together with all its images."""
        if self.claimed.get(lesion.pk, lesion.patient_id) != patient.pk:
            others = lesion.images.exclude(pk=image.pk).values_list("pk", flat=True) if lesion.patient_id else ()
            if lesion.pk in self.claimed or any(self.moving.get(pk) != patient.source_id.casefold() for pk in others):
                raise Refusal(f"Lesion {lesion.source_id} is listed under two patients.")
            lesion.patient = patient
            lesion.save()
        self.claimed[lesion.pk] = patient.pk

    def find(self, model: Any, ids: dict[str, int], values: dict[str, Any], kind: str) -> Any:
        source_id, link = values[kind], values.get(f"{kind}_link", "")
        if not source_id:
            return None
        if source_id.casefold() not in ids:
            record = model.objects.create(site=self.site, source_id=source_id, link=link)
            ids[source_id.casefold()] = record.pk
            self.created.add(record)
            return record
        record = model.objects.get(pk=ids[source_id.casefold()])
        if link and not record.link:
            record.link = link
            record.save()
        return record
