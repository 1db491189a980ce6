"""A cohort's classes: sets of diagnoses, or of the choices of a variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

from studies.core import diagnoses
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.images import cells, rules, variables
from studies.models import Image, Study, Variable

MOST_CLASSES = 50


@dataclass(frozen=True)
class Classes:
    variable: Variable
    values: list[list[str]]  # each class's

    @property
    def of_diagnoses(self) -> bool:
        return self.variable.name == "diagnosis"

    @property
    def names(self) -> list[str]:
        if self.of_diagnoses:
            return [diagnoses.class_name("|".join(paths)) for paths in self.values]
        prefix = f"{self.variable.title}: " if self.variable.type == Variable.Type.YES_NO else ""
        return [prefix + " or ".join(own) for own in self.values]

    def value(self, image: Image) -> str | None:
        return image.site.name if self.variable.name == "site" else variables.value_of(image, self.variable)

    def covers(self, listed: str, value: str) -> bool:
        return diagnoses.within(value, listed) if self.of_diagnoses else value == listed

    def number(self, image: Image) -> int | None:
        value = self.value(image) or ""
        return next((n for n, own in enumerate(self.values) if any(self.covers(one, value) for one in own)), None)

    def exclusion(self, image: Image) -> str:
        if not self.values or self.number(image) is not None:
            return ""
        if self.value(image) is None:
            return f"no {self.variable}"
        return f"{self.variable} in {'neither' if len(self.values) == 2 else 'no'} class"


def resolve_classes(user: Actor, study: Study, name: str, terms: Sequence[Sequence[str]]) -> Classes:
    """With no terms, a variable has a class for each of its choices, and the diagnosis has none."""
    variable = variables.find(rules.available(user, study, identifying=False), name)
    if variable.name != "diagnosis" and not variable.options:
        raise Refusal(f"Classes go by the diagnosis, or by a variable with choices, which {variable} is not.")
    values = [sorted({value for term in own for value in read_term(variable, term)}) for own in terms]
    classes = Classes(variable, values or [[option] for option in variable.options])
    if len(classes.values) > MOST_CLASSES or not all(classes.values):
        raise Refusal(f"A cohort has up to {MOST_CLASSES} classes, and none of them is empty.")
    for name in {"split", "image", "score", "call", "class", "part", "cohort"}.intersection(classes.names):
        raise Refusal(f"A class cannot be named {name}, since tables of scores have such a column.")
    for (first, ours), (second, theirs) in combinations(zip(classes.names, classes.values, strict=True), 2):
        if any(classes.covers(a, b) or classes.covers(b, a) for a, b in product(ours, theirs)):
            raise Refusal(f"The classes {first} and {second} overlap.")
    return classes


def read_term(variable: Variable, term: str) -> list[str]:
    parts = [term] if cells.matching(term.strip(), variable.options) else term.split("+")
    return [value for part in parts if part.strip() for value in rules.read_values(variable, part.strip())]
