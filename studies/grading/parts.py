"""The parts of a round with several arms. A reader stays in one part until they say that it is finished."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone

from studies.core import audit, rights
from studies.core.errors import Conflict
from studies.core.studies import lock
from studies.grading.workload import work_of
from studies.models import Assignment, Round


class Part(NamedTuple):
    number: int
    opens_at: datetime | None = None  # while the reader has to wait for it
    is_last: bool = True
    is_answered: bool = True  # whether it has no case left. Always true of a round with one arm

    @property
    def can_be_finished(self) -> bool:
        return self.is_answered and not self.is_last and not self.opens_at

    def open_work(self, work: QuerySet[Assignment]) -> QuerySet[Assignment]:
        """Select what may be shown and answered now. Disputes show an arm's help, so they come after all reading."""
        rulings = Q(adjudication=True) if self.is_last and self.is_answered else Q()
        return work.none() if self.opens_at else work.filter(Q(adjudication=False, sitting=self.number) | rulings)


def part_of(user: User, round_: Round) -> Part:
    if len(round_.plan.get("arms", ())) < 2:
        return Part(0)
    reading = round_.assignments.filter(grader=user, adjudication=False)
    span = reading.aggregate(first=Min("sitting", filter=Q(sealed=False), default=0), last=Max("sitting", default=0))
    ended = reading.filter(sealed=True).aggregate(last=Max("answered_at"))["last"]
    opens_at = ended and ended + timedelta(days=round_.plan.get("wait_days", 0))
    left = work_of(user, round_).filter(adjudication=False, sitting=span["first"], done=False)
    is_waiting = opens_at and opens_at > timezone.now()
    return Part(span["first"], opens_at if is_waiting else None, span["first"] == span["last"], not left.exists())


@transaction.atomic
def finish_part(*, user: User, round_: Round, part: int) -> None:
    """End the reader's part of this number, whose answers can then no longer change. Doing it again changes nothing."""
    rights.require(rights.rounds_worked_on(user), round_.pk)
    lock(round_.study)
    round_.refresh_from_db()
    current = part_of(user, round_)
    if part < current.number:
        return
    if round_.closed or part > current.number or not current.can_be_finished:
        raise Conflict("That part cannot be finished now: it has cases left, or is not open.")
    round_.assignments.filter(grader=user, adjudication=False, sitting=part).update(sealed=True)
    audit.record(round_.study, user, "part finished", round_.name, after=part + 1)
