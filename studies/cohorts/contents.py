"""What a cohort's classes hold: their diagnoses, and how many patients, lesions and images."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Case, Count, IntegerField, When

from studies.cohorts.recipes import Recipe, classes_of
from studies.core import diagnoses, rights
from studies.core.actors import Actor
from studies.formats.sections import NOT_RECORDED, Table, counted
from studies.images import rules
from studies.models import Cohort, Study
from studies.models.image import IN_USE

TITLE = "Diagnoses in each class"


def census(members: Sequence[Mapping[str, Any]]) -> str:
    """Say how many images, lesions and patients these members are, from their frozen details."""
    parts = []
    for kind in ("lesion", "patient"):
        codes = Counter(member[kind] for member in members)
        if not (unnamed := codes.pop("", 0)):
            parts.append(counted(len(codes), kind))
        elif codes:
            parts.append(f"at least {counted(len(codes), kind)} (no {kind} id for {counted(unnamed, 'image')})")
        else:
            parts.append(f"an unknown number of {kind}s (no {kind} ids)")
    return f"{counted(len(members), 'image')} of {parts[0]} in {parts[1]}"


def what_is_positive(cohort: Cohort, class_numbers: Iterable[int | None]) -> str:
    counts = Counter(class_numbers)
    sized = [f"{name} ({counted(counts[number], 'image')})" for number, name in enumerate(cohort.classes)]
    by = "" if cohort.class_by == "diagnosis" else f"Classes go by the variable {cohort.class_by}. "
    if cohort.has_two_classes:
        return f"{by}The positive class is {sized[0]}, and the negative class is {sized[1]}."
    return f"{by}The classes are: {'; '.join(sized)}." if sized else ""


def table_of(names: Sequence[str], counts: Mapping[tuple[int, str], int], note: str) -> Table:
    rows = []
    for number, name in enumerate(names):
        inside = {diagnosis: count for (place, diagnosis), count in counts.items() if place == number}
        listed = sorted(inside.items(), key=lambda pair: (-pair[1], pair[0]))
        role = f" ({('positive', 'negative')[number]})" if len(names) == 2 else ""
        for line, (diagnosis, count) in enumerate(listed or [("no image", 0)]):
            rows.append(["" if line else name + role, diagnoses.name(diagnosis) or NOT_RECORDED, f"{count:,}"])
    return Table(TITLE, ["Class", "Diagnosis", "Images"], rows, note, half=True)


def frozen_diagnoses(cohort: Cohort, members: Iterable[tuple[Any, str]] | None = None) -> list[Table]:
    """Count the diagnoses of the whole cohort, or of some members' class numbers and diagnoses."""
    if not cohort.classes:
        return []
    note = "Of the whole cohort, at its freeze." if members is None else "Of the cases that count here."
    if members is None:
        members = cohort.members.values_list("class_number", rules.stored_text("metadata", "diagnosis"))
    return [table_of(cohort.classes, Counter(members), note)]


def expected_diagnoses(*, user: Actor, study: Study, recipe: Recipe) -> Table:
    """Count the diagnoses that each class would take in today, under the recipe's rules."""
    rights.require_role(user, study, rights.RESEARCHERS)
    classes = classes_of(user, study, recipe)
    images = rules.narrow(user, study, study.images.filter(IN_USE), recipe.where, identifying=False)
    conditions = [rules.Rule(study, classes.variable, "in", tuple(values)).met() for values in classes.values]
    number = Case(*(When(met, then=place) for place, met in enumerate(conditions)), output_field=IntegerField())
    rows = images.annotate(number=number).values_list("number", "diagnosis").annotate(Count("pk")).order_by()
    counts = {(place, diagnosis): count for place, diagnosis, count in rows}
    return table_of(classes.names, counts, "Borders and copies may leave fewer images.")
