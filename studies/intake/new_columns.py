"""An upload's unknown columns, offered as new variables. Their cells are read from its tables, and never stored."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from studies.core import diagnoses
from studies.core.errors import Refusal
from studies.images import cells, definitions
from studies.images.columns import header_key, is_blank
from studies.images.variables import Type, in_natural_order
from studies.intake.forgetting import held_tables
from studies.intake.public_sets import likely_headers
from studies.intake.reading import received
from studies.intake.surroundings import setting_of, upload_variables
from studies.intake.tables import read_table
from studies.models import Upload, Variable

MOST_LIKELY_CHOICES = 12
LOOKS_LIKE_AN_ID = re.compile(r"0\d+|(?!(19|20)\d\d$)\d{4,}")  # or like a spreadsheet's date, but not like a year
NAMES_SOMEONE = re.compile(r"name|surgeon|doctor|physician|phone|address|(^|_)(id|mrn|chart|zip|initials|by)(_|$)")


@dataclass(frozen=True)
class Offer:
    column: str
    filled: int
    texts: list[str]  # each distinct one

    @property
    def likely_type(self) -> str:
        """Text where in doubt, since analysts do not see it."""
        if all(map(is_blank, self.texts)) or any(map(LOOKS_LIKE_AN_ID.fullmatch, self.texts)):
            return Type.TEXT
        if NAMES_SOMEONE.search(definitions.name_for(self.column)):
            return Type.TEXT
        for kind in (Type.YES_NO, Type.NUMBER):
            with suppress(Refusal):
                for text in (text for text in self.texts if not is_blank(text)):
                    cells.read(Variable(type=kind), text)
                return kind
        if any(map(cells.possible_dates, self.texts[:20])):
            return Type.DATE
        return Type.CHOICE if len(self.texts) <= min(MOST_LIKELY_CHOICES, self.filled / 3) else Type.TEXT

    @property
    def likely_level(self) -> str:
        return (
            Variable.Of.PATIENT
            if definitions.LIFE_EVENT.search(definitions.name_for(self.column))
            else Variable.Of.IMAGE
        )


def is_value(text: str) -> bool:
    """“None” is an answer where there are choices."""
    return not is_blank(text) or text.casefold() == "none"


def offers(upload: Upload) -> list[Offer]:
    """For the unknown columns, and those that were only guessed at."""
    guessed = [column for column in upload.read_columns if header_key(column) in likely_headers()]
    columns = list(dict.fromkeys([*upload.unknown_columns, *guessed]))
    found: dict[str, list[str]] = defaultdict(list)
    setting = setting_of(upload)
    for item in held_tables(upload) if columns else ():
        with suppress(Refusal):
            table = read_table(received(item), setting, item.path)
            for index, header in enumerate(table.sheet.header):
                if header[:100] in columns:
                    found[header[:100]] += (own[index] for _, own in table.sheet.rows if is_value(own[index]))
    return [
        Offer(
            column, len(found[column]), list({text.casefold(): text for text in reversed(found[column])}.values())[::-1]
        )
        for column in columns
    ]


def propose(upload: Upload, keep: Mapping[str, Mapping[str, str]]) -> None:
    """For each column, its `type` and what it is `of`; either may be left out. The caller saves the upload."""
    offered = {header_key(offer.column): offer for offer in offers(upload)}
    for column, wishes in keep.items():
        catalog = upload_variables(upload)
        if (offer := offered.get(header_key(column))) is None:
            if definitions.name_for(column) in catalog or header_key(column) in map(header_key, catalog):
                continue  # kept before
            raise Refusal(
                f"No unknown column is headed {column!r}. There are: {', '.join(upload.unknown_columns) or 'none'}."
            )
        kind = wishes.get("type") or offer.likely_type
        details: dict[str, Any] = {}
        if kind == Type.CHOICE:
            details = {"choices": in_natural_order(offer.texts), "tells_truth": all(map(diagnoses.find, offer.texts))}
        variable = Variable(name=definitions.name_for(offer.column), label=offer.column, type=kind, **details)
        variable.of = wishes.get("of") or offer.likely_level
        upload.column_map[offer.column] = variable.name
        if variable.name not in catalog:
            definitions.check(variable, catalog)
            upload.new_variables.append(variable.definition())
        elif catalog[variable.name].label != offer.column:
            raise Refusal(f"{offer.column!r} would be named {variable}, which is taken. Map it to that, or rename it.")
