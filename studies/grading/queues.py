"""A reader's queue. Nothing returned from here says where an item came from, or what anyone else answered."""

import statistics
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db.models import Count, F, Max, Min, Q, QuerySet
from django.utils import timezone

from analysis.masks import svg_path
from studies.core import rights
from studies.grading.forms.library import CYST, asked_of, form_of
from studies.models import Assignment, Grade, Round, RoundItem

QUEUE_LENGTH = 24
STEPS_BACK = 20
LONGEST_LOOK = 60  # seconds for each question; anything longer was a break


def wanted_items(prefix: str = "") -> Q:
    """Not of a rejected image, nor a border whose manual border has been redrawn: its grade would be stale at once."""
    is_fresh = Q(**{f"{prefix}candidate": None}) | Q(**{f"{prefix}reference": F(f"{prefix}image__border")})
    return is_fresh & Q(**{f"{prefix}image__rejected": ""})


def still_wanted(work: QuerySet[Assignment]) -> QuerySet[Assignment]:
    """Queues and all counts of work go by this."""
    return work.filter(wanted_items("item__"))


def work_of(user: User, round_: Round) -> QuerySet[Assignment]:
    return still_wanted(rights.assignments(user).filter(round=round_))


def counted(work: QuerySet[Assignment]) -> dict[str, int]:
    return work.aggregate(total=Count("pk"), done=Count("pk", Q(done=True)))


def tally(user: User, round_: Round) -> dict[str, int]:
    return counted(work_of(user, round_))


def pace(grades: QuerySet[Grade], questions: int = 1) -> float | None:
    """The median seconds of the latest items."""
    timed = grades.filter(seconds__lte=LONGEST_LOOK * questions).order_by("-pk")
    recent = list(timed.values_list("seconds", flat=True)[:500])
    return statistics.median(seconds or 0 for seconds in recent) if recent else None


class Sitting(NamedTuple):
    number: int
    opens_at: datetime | None = None  # while the reader has to wait for it


def sitting_of(user: User, round_: Round) -> Sitting:
    """The arm that the reader is in. Only its items are served or answered, so no arm's help reaches another."""
    if len(round_.plan.get("arms", ())) < 2:
        return Sitting(0)
    work = work_of(user, round_)
    begun = round_.assignments.filter(grader=user, done=True).aggregate(last=Max("sitting"))["last"] or 0
    number = work.filter(done=False, sitting__gte=begun).aggregate(first=Min("sitting"))["first"]
    number = begun if number is None else number
    ended = work.filter(sitting__lt=number).aggregate(last=Max("answered_at"))["last"]
    opens_at = ended and ended + timedelta(days=round_.plan.get("wait_days", 0))
    return Sitting(number, opens_at if opens_at and opens_at > timezone.now() else None)


def queue(*, user: User, round_: Round) -> dict[str, Any]:
    sitting = sitting_of(user, round_)
    form = form_of(round_)
    work = work_of(user, round_).filter(sitting=sitting.number)
    work = work.none() if round_.closed or sitting.opens_at else work
    upcoming = list(work.filter(done=False).order_by("position").values_list("pk", flat=True)[:QUEUE_LENGTH])
    earlier = list(work.exclude(answered_at=None).order_by("-answered_at").values_list("pk", flat=True)[:STEPS_BACK])
    related = ("item__image", "item__reference", "item__candidate", "item__beside")
    loaded = Assignment.objects.select_related(*related).in_bulk([*upcoming, *earlier])
    own = Grade.objects.filter(grader=user, item__round=round_)
    view = BlindView(own, [each.item for each in loaded.values()])

    def shown(ids: list[int]) -> list[dict[str, Any]]:
        return [
            view.of(loaded[pk]) | {"questions": [q.name for q in asked_of(loaded[pk].item, form, round_.kind)]}
            for pk in ids
            if pk in loaded
        ]

    return {
        "items": shown(upcoming),
        "previous": shown(earlier[::-1]),
        "seconds_per_item": pace(own, len(form.questions)),
        "opens_at": sitting.opens_at,
        "closed": round_.closed,
        "form_revision": round_.form.revision if round_.form else 0,
        **tally(user, round_),
    }


class BlindView:
    def __init__(self, own: QuerySet[Grade], items: list[RoundItem]) -> None:
        self.paths: dict[int, str] = {}
        self.answers: dict[tuple[int, bool], dict[str, str]] = defaultdict(dict)
        self.places: dict[int, list[dict[str, Any]]] = defaultdict(list)
        self.clicked: set[int] = set()
        given = own.filter(current=True, item__image__in={item.image_id for item in items})
        fields = ("item", "adjudication", "question", "value", "clicked", "item__image", "item__x", "item__y")
        for item, adjudication, question, value, clicked, image, x, y in given.values_list(*fields):
            self.answers[item, adjudication][question] = value
            if question == CYST and x is not None:
                self.places[image].append({"x": x, "y": y, "value": value})
            if clicked:
                self.clicked |= {item}

    def of(self, assignment: Assignment) -> dict[str, Any]:
        item = assignment.item
        for border in (item.reference, item.candidate):
            if border and border.pk not in self.paths:
                self.paths[border.pk] = svg_path(border.pixels())
        return {
            "token": assignment.token,
            "image": item.image.code,
            "width": item.image.width,
            "height": item.image.height,
            "reference": self.paths.get(item.reference_id or 0, ""),
            "candidate": self.paths.get(item.candidate_id or 0, ""),
            "x": item.x,
            "y": item.y,
            "beside": item.beside.code if item.beside and not item.beside.rejected else "",
            "aids": item.aids,
            "practice": item.purpose == RoundItem.Purpose.PRACTICE,
            "feedback": item.feedback if assignment.done else "",
            "adjudication": assignment.adjudication,
            "answers": self.answers[item.pk, assignment.adjudication],
            "answered_places": self.places[item.image_id],
            "clicked": item.pk in self.clicked and not assignment.adjudication,
        }
