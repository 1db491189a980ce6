"""Cells that a site spells in its own way: what they could mean, and remembering what they do."""

import difflib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from studies.core import audit, diagnoses
from studies.core.actors import sender_of
from studies.core.errors import Refusal
from studies.images import cells, variables
from studies.intake.journal import Journal
from studies.intake.surroundings import combined, recodes_of, upload_variables
from studies.models import Upload, Variable
from studies.models.schemas import Recodes

MOST_RECODES = 2000
MOST_SHOWN = 60


@dataclass(frozen=True)
class UnknownValue:
    field: str
    value: str
    rows: int
    likely: list[str]


def checked(upload: Upload, wanted: Mapping[str, Mapping[str, str]]) -> Recodes:
    """The upload's recodes, with these added."""
    found = {name: dict(own) for name, own in upload.recodes.items()}
    for name, own in wanted.items():
        variable = variables.find(variables.editable(upload_variables(upload)), name.strip().replace(" ", "_"))
        if variable.identifying:
            raise Refusal(f"{variable} may identify a person, so its values are not recoded. Correct the table.")
        for old, new in ((old.strip(), new.strip()) for old, new in own.items()):
            if not 0 < len(old) <= 200 or len(new) > 400 or "\0" in old + new:
                raise Refusal("A recode needs the cell's text, of up to 200 characters.")
            try:
                if old.casefold() != new.casefold() and not cells.is_missing(variable, new):
                    cells.read(variable, new)
            except Refusal as refusal:
                raise Refusal(f"{old!r} cannot be recoded so: {refusal}") from None
            found.setdefault(variable.name, {})[old.casefold()] = new
    if sum(map(len, found.values())) > MOST_RECODES:
        raise Refusal(f"An upload takes up to {MOST_RECODES:,} recodes.")
    return found


def likely_matches(variable: Variable, text: str) -> list[str]:
    if diagnoses.DOUBT.search(text):
        return ["unknown"]
    is_diagnosis = variable.name == "diagnosis"
    if is_diagnosis:
        meanings = {own: diagnoses.spelled(path) for own, path in diagnoses.spellings().items() if len(own) < 60}
    else:
        meanings = {diagnoses.spelling(option): option for option in variable.options}
    spelled = diagnoses.spelling(text)
    close = difflib.get_close_matches(spelled, meanings, 5, 0.6 if is_diagnosis else 0.3)
    inside = sorted((own for own in meanings if len(own) > 2 and f" {own} " in f" {spelled} "), key=len, reverse=True)
    return list(dict.fromkeys(meanings[own] for own in [*close[:1], *inside, *close]))[:3]


def unknown_values(upload: Upload) -> list[UnknownValue]:
    """The most frequent first."""
    counts: Counter[tuple[str, str]] = Counter()
    spelled: dict[tuple[str, str], str] = {}
    items = upload.items.filter(bad_values__isnull=False).values_list("table_item", "row", "bad_values")
    for bad in {(table, row): bad for table, row, bad in items}.values():  # a row of several photos counts once
        for name, text in (bad or {}).items():
            counts[name, text.casefold()] += 1
            spelled.setdefault((name, text.casefold()), text)
    catalog = upload_variables(upload)
    return [
        UnknownValue(name, spelled[name, text], rows, likely_matches(catalog[name], text))
        for (name, text), rows in counts.most_common(MOST_SHOWN)
        if name in catalog
    ]


def in_effect(upload: Upload) -> list[tuple[str, str, str]]:
    """The field, cell and meaning of each."""
    by_site = recodes_of(upload).values()
    return sorted({(name, old, new) for own in by_site for name, cells_ in own.items() for old, new in cells_.items()})


def remember(upload: Upload) -> None:
    """For each site that the upload had something for."""
    journal = Journal(upload)
    for site in upload.study.sites.filter(name__in=upload.items.values("site_name")) if upload.recodes else ():
        if (recodes := combined(site.recodes, upload.recodes)) != site.recodes:
            journal.watch(site)
            site.recodes = recodes
            site.save(update_fields=["recodes"])
            audit.record(upload.study, sender_of(upload), "recodes remembered", site, after=sorted(upload.recodes))
    journal.write()
