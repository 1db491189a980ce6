"""From graders' answers to one outcome per item: equal ones agree, and the rest are adjudicated."""

from collections import defaultdict
from typing import Any

from django.db.models import QuerySet

from studies.models import Consensus, Round, RoundItem, Study
from studies.models.grading import NUMERIC, Value


def settle(item: RoundItem) -> None:
    """Bring the item's consensus, and its place in the adjudication queue, in line with its current grades."""
    grades = list(item.grades.filter(current=True).order_by("-pk"))
    values = [grade.value for grade in grades if not grade.adjudication]
    ruling = next((grade for grade in grades if grade.adjudication), None)
    complete = 0 < len(values) == item.assignments.filter(adjudication=False).count()
    disputed = complete and len(set(values)) > 1
    outcome: tuple[str, int | None] | None = None
    if complete and not disputed:
        outcome = values[0], None
    elif disputed and ruling:
        outcome = ruling.value, ruling.grader_id
    standing = item.outcomes.filter(current=True)
    if standing.values_list("value", "adjudicator").first() != outcome:
        standing.update(current=False)
        if outcome:
            item.outcomes.create(value=outcome[0], adjudicator_id=outcome[1])
    queued = item.assignments.filter(adjudication=True, done=False)
    if outcome or not disputed:
        queued.delete()
    elif item.round.adjudicator and not queued.exists():
        position = item.assignments.order_by("grader").values_list("position", flat=True)[0]
        item.assignments.create(round=item.round, grader=item.round.adjudicator, adjudication=True, position=position)


def outcomes(study: Study, kind: str) -> QuerySet[Consensus]:
    """Oldest round first, so that a later round's outcome replaces an earlier one's."""
    current = Consensus.objects.filter(current=True, item__round__study=study, item__round__kind=kind)
    return current.order_by("item__round", "pk")


def border_grades(study: Study) -> dict[tuple[int, str], int]:
    """By the manual border's id and the candidate's mask hash.

    Once a round finds a manual border wrong, what earlier rounds graded against it no longer counts.
    """
    columns = ("item__round", "item__reference", "item__candidate__mask_hash", "value")
    rows = list(outcomes(study, Round.Kind.BORDERS).values_list(*columns))
    found_wrong = {reference: round_ for round_, reference, _, value in rows if value == Value.WRONG_REFERENCE}
    return {
        (reference, mask_hash): int(value)
        for round_, reference, mask_hash, value in rows
        if value in NUMERIC and round_ >= found_wrong.get(reference, 0)
    }


def cyst_marks(study: Study) -> dict[int, list[list[Any]]]:
    """By image id: [x, y, value] for each place."""
    marks: dict[int, dict[tuple[Any, Any], str]] = defaultdict(dict)
    for image, x, y, value in outcomes(study, Round.Kind.CYSTS).values_list(
        "item__image", "item__x", "item__y", "value"
    ):
        marks[image][x, y] = value
    return {image: [[x, y, value] for (x, y), value in sorted(own.items())] for image, own in marks.items()}
