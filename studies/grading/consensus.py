"""From readers' answers to one outcome for each item and question. What they leave in dispute is adjudicated."""

import statistics
from collections import Counter, defaultdict
from typing import Any

from django.db.models import Q, QuerySet

from studies.core import notices
from studies.grading.forms.library import CYST, GRADE, WRONG_REFERENCE, form_of, ready
from studies.grading.forms.questions import Question
from studies.models import Consensus, Round, RoundItem, SendBack, Study

Outcome = tuple[str, int | None]  # the value, and who ruled it


def has_consensus(question: Question) -> bool:
    return question.type not in ("text", "mark")


def agreed(question: Question, values: list[str], round_: Round) -> str:
    """Of numbers, the median. Borders and cysts need all to agree, and other choices more than half."""
    if question.is_numeric:
        return f"{statistics.median(map(float, values)):.15g}"
    value, count = Counter(values).most_common(1)[0]
    return value if count == len(values) or (round_.kind == Round.Kind.FORM and 2 * count > len(values)) else ""


def current_outcomes(item: RoundItem) -> tuple[dict[str, Outcome], bool]:
    """By question; and whether any is left in dispute."""
    if item.purpose != RoundItem.Purpose.CASE or item.assignments.filter(adjudication=False, done=False).exists():
        return {}, False
    given = defaultdict(list)
    rulings = dict[str, Outcome]()
    for name, value, grader, ruled in (
        item.grades.filter(current=True).order_by("pk").values_list("question", "value", "grader", "adjudication")
    ):
        if ruled:
            rulings[name] = value, grader
        else:
            given[name].append(value)
    asked = [own for own in form_of(item.round).questions if given[own.name] and has_consensus(own)]
    values = {own.name: agreed(own, given[own.name], item.round) for own in asked}
    found = {name: (value, None) if value else rulings.get(name) for name, value in values.items()}
    return {name: own for name, own in found.items() if own}, None in found.values()


def settle(item: RoundItem) -> None:
    """Bring the item's outcomes, and its place in the adjudication queue, in line with its current answers."""
    found, disputed = current_outcomes(item)
    standing = item.outcomes.filter(current=True)
    before = {name: (value, who) for name, value, who in standing.values_list("question", "value", "adjudicator")}
    if changed := [name for name in {*before, *found} if before.get(name) != found.get(name)]:
        standing.filter(question__in=changed).update(current=False)
        for name in sorted(found.keys() & changed):
            item.outcomes.create(question=name, value=found[name][0], adjudicator_id=found[name][1])
        if item.candidate_id:
            queue_redraw(item)
    rulings = item.assignments.filter(adjudication=True)
    later_arms = [arm["name"] for arm in item.round.plan.get("arms", ())[1:]]  # their help would reach the adjudicator
    if not disputed or item.arm in later_arms:
        rulings.filter(done=False).delete()
    elif (adjudicator := item.round.adjudicator) and not rulings.filter(Q(done=False) | Q(grader=adjudicator)).exists():
        position = item.assignments.order_by("grader").values_list("position", flat=True)[0]
        item.assignments.create(round=item.round, grader=adjudicator, adjudication=True, position=position)
        notices.work_waits(adjudicator, item.round.study)


def queue_redraw(item: RoundItem) -> None:
    """For as long as a consensus holds the manual border to be wrong."""
    place = {"border_id": item.reference_id, "user": None}
    if not Consensus.objects.filter(item__reference=item.reference_id, current=True, value=WRONG_REFERENCE).exists():
        SendBack.objects.filter(**place).delete()
    elif not SendBack.objects.filter(**place).exists():
        SendBack.objects.create(note="Graders found this border wrong.", **place)


def outcomes(study: Study, kind: str) -> QuerySet[Consensus]:
    """Oldest round first, so that a later round's outcome replaces an earlier one's."""
    current = Consensus.objects.filter(current=True, item__round__study=study, item__round__kind=kind)
    return current.filter(question__in=(GRADE, CYST)).order_by("item__round", "pk")


def border_grades(study: Study) -> dict[tuple[int, str], int]:
    """By the manual border's id and the candidate's mask hash.

    Once a round finds a manual border wrong, what earlier rounds graded against it no longer counts.
    """
    columns = ("item__round", "item__reference", "item__candidate__mask_hash", "value")
    rows = list(outcomes(study, Round.Kind.BORDERS).values_list(*columns))
    found_wrong = {reference: round_ for round_, reference, _, value in rows if value == WRONG_REFERENCE}
    return {
        (reference, mask_hash): int(value)
        for round_, reference, mask_hash, value in rows
        if value.isdecimal() and round_ >= found_wrong.get(reference, 0)
    }


def cyst_marks(study: Study) -> dict[int, list[list[Any]]]:
    """By image id: [x, y, the answer's code] for each place."""
    codes = {own.value: own.code for own in ready()[Round.Kind.CYSTS].by_name[CYST].choices}
    marks: dict[int, dict[tuple[Any, Any], str]] = defaultdict(dict)
    for image, x, y, value in outcomes(study, Round.Kind.CYSTS).values_list(
        "item__image", "item__x", "item__y", "value"
    ):
        marks[image][x, y] = codes[value]
    return {image: [[x, y, value] for (x, y), value in sorted(own.items())] for image, own in marks.items()}
