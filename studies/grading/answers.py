"""A grader's queue, and storing their answers. Nothing returned from here says where an item came from."""

import statistics
from typing import Any
from uuid import UUID

import numpy as np
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, F, Q, QuerySet

from analysis.masks import svg_path
from analysis.milia.scores import nearest_mark
from studies.core import rights
from studies.core.errors import Conflict, Refusal
from studies.core.immutability import erasing
from studies.grading.consensus import settle
from studies.grading.rounds import next_position
from studies.models import Assignment, Grade, Round, RoundItem
from studies.models.grading import MARK_NAMES, Value

QUEUE_LENGTH = 24
LONGEST_LOOK = 60  # seconds; anything longer was a break


def still_wanted(work: QuerySet[Assignment]) -> QuerySet[Assignment]:
    """Without borders whose manual border has been redrawn since: a grade of those would be stale at once."""
    return work.filter(Q(item__candidate=None) | Q(item__reference=F("item__image__border")))


def work_of(user: User, round_: Round) -> QuerySet[Assignment]:
    return still_wanted(rights.assignments(user).filter(round=round_))


def tally(user: User, round_: Round) -> dict[str, int]:
    return work_of(user, round_).aggregate(total=Count("pk"), done=Count("pk", Q(done=True)))


def pace(grades: QuerySet[Grade]) -> float | None:
    """The median seconds of the latest grades."""
    recent = list(grades.filter(seconds__lte=LONGEST_LOOK).order_by("-pk").values_list("seconds", flat=True)[:500])
    return statistics.median(seconds or 0 for seconds in recent) if recent else None


def queue(*, user: User, round_: Round) -> dict[str, Any]:
    work, paths = work_of(user, round_), dict[int, str]()
    own = Grade.objects.filter(grader=user, item__round=round_)
    upcoming = list(work.filter(done=False).order_by("position").values_list("pk", flat=True)[:QUEUE_LENGTH])
    last = own.filter(current=True).order_by("pk").last()
    previous = work.filter(item=last.item_id, adjudication=last.adjudication) if last else work.none()

    def shown(assignments: QuerySet[Assignment]) -> list[dict[str, Any]]:
        loaded = assignments.select_related("item__image", "item__reference", "item__candidate").order_by("position")
        return [blind_view(assignment, paths) for assignment in loaded]

    return {
        "items": shown(Assignment.objects.filter(pk__in=upcoming)),
        "previous": shown(previous),
        "seconds_per_item": pace(own),
        **tally(user, round_),
    }


def blind_view(assignment: Assignment, paths: dict[int, str]) -> dict[str, Any]:
    item = assignment.item
    for border in (item.reference, item.candidate):
        if border and border.pk not in paths:
            paths[border.pk] = svg_path(border.pixels())
    return {
        "token": assignment.token,
        "image": item.image.code,
        "width": item.image.width,
        "height": item.image.height,
        "reference": paths.get(item.reference_id or 0, ""),
        "candidate": paths.get(item.candidate_id or 0, ""),
        "x": item.x,
        "y": item.y,
    }


def locked_item(item_id: int) -> RoundItem:
    return RoundItem.objects.select_for_update(no_key=True).get(pk=item_id)


def store(assignment: Assignment, item: RoundItem, value: str, **details: Any) -> None:
    who = {"grader_id": assignment.grader_id, "adjudication": assignment.adjudication}
    item.grades.filter(current=True, **who).update(current=False)
    item.grades.create(value=value, current=bool(value), **who, **details)
    Assignment.objects.filter(pk=assignment.pk).update(done=bool(value))
    settle(item)


@transaction.atomic
def give_grade(
    *, user: User, assignment: Assignment, value: str, request_id: UUID, seconds: float | None = None
) -> None:
    """An empty value undoes the grade. A request that has been seen before changes nothing."""
    rights.require(rights.assignments(user), assignment.pk)
    item = locked_item(assignment.item_id)
    allowed = {Round.Kind.BORDERS: Value.values, Round.Kind.CYSTS: list(MARK_NAMES)}.get(
        Round.Kind(item.round.kind), []
    )
    if not allowed or (value and value not in allowed):
        raise Refusal("That is no answer to this item.")
    if not Assignment.objects.filter(pk=assignment.pk).exists():
        raise Conflict("This item has been given to someone else.")
    if not Grade.objects.filter(request_id=request_id).exists():
        store(assignment, item, value, request_id=request_id, seconds=seconds)


@transaction.atomic
def add_cyst(*, user: User, assignment: Assignment, x: int, y: int, request_id: UUID, undo: bool = False) -> None:
    """Mark a starry cyst in the assignment's image. The image's other graders get it as a candidate like any other."""
    rights.require(rights.assignments(user), assignment.pk)
    round_, image = assignment.round, assignment.item.image
    if round_.kind != Round.Kind.CYSTS or assignment.adjudication:
        raise Refusal("Cysts are added while marking candidates.")
    if not (0 <= x < image.width and 0 <= y < image.height):
        raise Refusal("That place is outside the image.")
    in_image = round_.items.filter(image=image).order_by("pk")
    locked_item(in_image[0].pk)  # stands for the image, so that two clicks on one cyst make one item
    if Grade.objects.filter(request_id=request_id).exists():
        return
    items = list(in_image)
    near = nearest_mark(
        np.array([[x, y]]), np.array([[item.x, item.y] for item in items]), (image.height, image.width)
    )[0]
    if near >= 0:
        item = locked_item(items[near].pk)
    elif undo:
        return
    else:
        item = round_.items.create(image=image, reference=assignment.item.reference, x=x, y=y, added=True)
        for peer in assignment.item.assignments.filter(adjudication=False):
            item.assignments.create(round=round_, grader=peer.grader, position=next_position(round_, peer.grader))
    if undo and item.added and not item.grades.exclude(grader=user).exists():
        with erasing():
            item.delete()  # a slip of the hand, which nobody else has seen
    elif own := item.assignments.filter(grader=user, adjudication=False).first():
        store(own, item, "" if undo else Value.TWO, request_id=request_id)
