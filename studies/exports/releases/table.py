"""A release's table, in ISIC's columns, with nothing that could identify a patient."""

import hmac
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from studies.core.errors import Refusal
from studies.images import variables
from studies.models import Cohort, Variable

USUAL = ("age", "sex", "body_site", "skin_type", "size_mm", "image_type")
ISIC_NAMES = {
    "body_site": "anatom_site_general",
    "skin_type": "fitzpatrick_skin_type",
    "size_mm": "clin_size_long_diam_mm",
}
ALWAYS = ("diagnosis", "license", "attribution")
AGE_STEP = 5
OLDEST = 85
# A body site is typed freely, so only these words get through. The first region that has one of its words counts.
REGIONS = {
    "palms/soles": "palm palms palmar sole soles plantar",
    "oral/genital": "oral genital anogenital",
    "head/neck": "head neck face scalp ear nose cheek forehead",
    "upper extremity": "arm forearm hand finger fingers wrist elbow upper-extremity upper-limb upper-limbs",
    "lower extremity": "leg thigh foot toe toes knee ankle lower-extremity lower-limb lower-limbs",
    "anterior torso": "chest abdomen anterior-torso anterior-trunk",
    "posterior torso": "back posterior-torso posterior-trunk",
    "lateral torso": "flank lateral-torso lateral-trunk",
}


def region_of(body_site: str) -> str | None:
    words = f"-{'-'.join(re.findall(r'[a-z]+', body_site.lower()))}-"
    return next((name for name, own in REGIONS.items() if any(f"-{word}-" in words for word in own.split())), None)


def offered(cohort: Cohort) -> variables.Catalog:
    """The frozen variables that are no date and no free text."""
    columns = {name: own for name, own in variables.built_in().items() if own.column and name not in ALWAYS}
    return columns | {own["name"]: Variable(**own) for own in cohort.variables if own["name"] != variables.CONSENT}


def chosen(cohort: Cohort, names: Sequence[str]) -> list[Variable]:
    known = offered(cohort)
    if unknown := [name for name in names if name not in (*known, *ALWAYS, *USUAL)]:
        raise Refusal(f"{unknown[0][:100]} is not among {', '.join(known)}. A release takes no date or free text.")
    return [variable for name, variable in known.items() if name in (names or USUAL)]


def public_id(cohort: Cohort, prefix: str, code: str) -> str:
    """The same in each download of this cohort, and unrelated to any other id."""
    digest = hmac.new(cohort.study.salt.encode(), f"release {cohort.pk} {code}".encode(), "sha256").hexdigest()
    return code and f"{prefix}_{digest[:14]}"


def is_an_age(variable: Variable) -> bool:
    return variable.type == Variable.Type.NUMBER and ("age" in variable.name.split("_") or variable.unit == "years")


def public_value(variable: Variable, frozen: dict[str, Any]) -> Any:
    value = frozen.get(variable.name) if variable.column else frozen["values"].get(variable.name)
    if value in (None, ""):
        return None
    if is_an_age(variable):
        return min(int(value / AGE_STEP + 0.5) * AGE_STEP, OLDEST)
    if variable.name == "body_site":
        return region_of(value)
    if variable.name in ("size_mm", "mel_thick_mm"):
        return f"{value:.2f}"
    return variables.as_text(value)


def is_valid(row: dict[str, Any]) -> bool:
    from isic_metadata.metadata import MetadataRow  # building its schema would slow every other download

    try:
        MetadataRow.model_validate(dict(row))
    except ValidationError:
        return False
    return True


def valid_part(row: dict[str, Any]) -> dict[str, Any]:
    """Less the values that ISIC's rules refuse, such as a Breslow thickness of a nevus."""
    known = {name: value for name, value in row.items() if value not in (None, "")}
    if is_valid(known):
        return known
    kept: dict[str, Any] = {}
    for name, value in [*known.items()] * 2:  # twice, since a value may need a later one
        if is_valid(kept | {name: value}):
            kept |= {name: value}
    return kept


def column_of(variable: Variable) -> str:
    return ISIC_NAMES.get(variable.name, variable.name)


def row_of(cohort: Cohort, code: str, frozen: dict[str, Any], listed: Sequence[Variable]) -> dict[str, Any]:
    ids = {
        "image": public_id(cohort, "IMG", code),
        "patient_id": public_id(cohort, "PAT", frozen["patient"]),
        "lesion_id": public_id(cohort, "LES", frozen["lesion"]),
    }
    values = {column_of(variable): public_value(variable, frozen) for variable in listed}
    return valid_part(ids | {"diagnosis": frozen["diagnosis"]} | values)
