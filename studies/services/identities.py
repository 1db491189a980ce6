"""Patients and lesions, found by a site's own ids."""

import hmac
from typing import Any

from studies.errors import Refusal
from studies.models import Image, Lesion, Patient, Site, Study


def fingerprint(study: Study, kind: str, text: str) -> str:
    """A keyed hash by which an id is known again without being kept."""
    return hmac.new(study.salt.encode(), f"{kind}:{text.casefold()}".encode(), "sha256").hexdigest()[:32]


class Identities:
    """One site's patients and lesions. Ids are text, and letter case does not tell them apart."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.patients = {text.casefold(): pk for pk, text in site.patient_set.values_list("pk", "source_id")}
        self.lesions = {text.casefold(): pk for pk, text in site.lesion_set.values_list("pk", "source_id")}
        self.erased = {mark for marks in site.withdrawals.values_list("fingerprints", flat=True) for mark in marks}

    def withdrawn(self, kind: str, text: str) -> bool:
        return bool(self.erased) and fingerprint(self.site.study, kind, text) in self.erased

    def resolve(self, image: Image, values: dict[str, Any]) -> tuple[Patient | None, Lesion | None]:
        """The image's patient and lesion, given `values`. A missing key keeps what it has; a blank clears it."""
        if any(self.withdrawn(kind, values.get(kind) or "") for kind in ("patient", "lesion")):
            raise Refusal("This patient has withdrawn consent.")
        patient = self.find(Patient, self.patients, values, "patient") if "patient" in values else image.patient
        lesion = self.find(Lesion, self.lesions, values, "lesion") if "lesion" in values else image.lesion
        if lesion and patient and lesion.patient_id != patient.pk:
            if lesion.patient_id and lesion.images.exclude(pk=image.pk).exists():
                raise Refusal(f"Lesion {lesion.source_id} is listed under two patients.")
            lesion.patient = patient
            lesion.save()
        return patient, lesion

    def find(self, model: Any, ids: dict[str, int], values: dict[str, Any], kind: str) -> Any:
        source_id, link = values[kind], values.get(f"{kind}_link", "")
        if not source_id:
            return None
        if source_id.casefold() not in ids:
            record = model.objects.create(site=self.site, source_id=source_id, link=link)
            ids[source_id.casefold()] = record.pk
            return record
        record = model.objects.get(pk=ids[source_id.casefold()])
        if link and not record.link:
            record.link = link
            record.save()
        return record
