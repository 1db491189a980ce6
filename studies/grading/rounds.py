"""Making rounds of grading, marking or drawing, and dealing their items out."""

import random
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, QuerySet

from analysis.borders.segmenters import THIRTEEN
from studies.core import audit, notices, rights
from studies.core.actors import Actor, account_of
from studies.core.edits import Seen, own_changes
from studies.core.errors import Conflict, Refusal
from studies.core.immutability import erasing
from studies.core.names import check_name
from studies.core.studies import lock
from studies.grading.consensus import queue_redraw, settle
from studies.grading.forms.library import WRONG_REFERENCE
from studies.grading.queues import still_wanted
from studies.images import borders, rules
from studies.jobs import batches
from studies.models import Assignment, Batch, Change, Cohort, Image, Membership, Round, RoundItem, Site, Study
from studies.models.image import IN_USE

ITEMS_PER_IMAGE = 1000  # positions leave this much room between images


@dataclass(frozen=True)
class Selection:
    """Which images a round takes. The limit draws at random."""

    cohort: Cohort | None = None
    site: Site | None = None
    where: Sequence[str] = ()
    limit: int | None = None
    only_without_border: bool = True  # for drawing

    @classmethod
    def taken_from(cls, data: dict[str, Any]) -> "Selection":
        """Its fields leave `data`."""
        return cls(**{own.name: data.pop(own.name) for own in fields(cls) if own.name in data})


def possible_graders(study: Study) -> QuerySet[User]:
    return User.objects.filter(
        pk__in=Membership.objects.current().filter(study=study, role__in=rights.GRADERS).values("user")
    ).order_by("username")


def check_people(study: Study, graders: Sequence[User], adjudicator: User | None) -> None:
    for person in [*graders, *([adjudicator] if adjudicator else [])]:
        if not rights.has_role(person, study, rights.GRADERS):
            raise Refusal(f"{person} is neither a grader nor an owner of this study.")
    if adjudicator and adjudicator in graders and not rights.has_role(adjudicator, study, rights.OWNERS):
        raise Refusal(
            f"{adjudicator} cannot both grade and adjudicate: the disputes would give away the others' grades."
        )


def chosen_images(user: Actor, study: Study, kind: str, selection: Selection, seed: int) -> list[int]:
    images = study.images.filter(*(rule.met() for rule in rules.parse(user, study, selection.where, identifying=False)))
    images = images.filter(IN_USE)
    if selection.cohort:
        images = images.filter(cohort_members__cohort=selection.cohort)
    if selection.site:
        images = images.filter(site=selection.site)
    if kind == Round.Kind.BORDERS:
        images = images.exclude(border=None)
    elif kind == Round.Kind.DRAWING and selection.only_without_border:
        images = images.filter(border=None)
    ids = list(images.order_by("pk").values_list("pk", flat=True))
    if not ids:
        lack = {Round.Kind.BORDERS: " has a manual border to grade against", Round.Kind.DRAWING: " lacks a border"}
        raise Refusal(f"No image in that selection{lack.get(Round.Kind(kind), '')}.")
    return random.Random(seed).sample(ids, min(selection.limit or len(ids), len(ids)))


def open_round(
    user: Actor, study: Study, name: str, graders: Sequence[User], adjudicator: User | None, **details: Any
) -> Round:
    """With no items yet. `details` are its other fields."""
    rights.require_role(user, study, rights.OWNERS)
    lock(study)
    check_name(name, "a round")
    if study.rounds.filter(name=name).exists():
        raise Refusal(f"The study has a round named {name} already.")
    if not 1 <= (each := details["grades_per_item"]) <= len(set(graders)):
        raise Refusal(f"Each item cannot go to {each} people when the round has {len(set(graders))}.")
    check_people(study, graders, adjudicator)
    round_ = study.rounds.create(name=name, adjudicator=adjudicator, seed=secrets.randbits(62), **details)
    round_.graders.set(graders)
    return round_


def announce(user: Actor, round_: Round, images: int) -> None:
    after = {"kind": round_.kind, "graders": [own.username for own in round_.graders.order_by("pk")], "images": images}
    audit.record(round_.study, user, "round created", round_.name, after=after)


@transaction.atomic
def create_round(
    *,
    user: Actor,
    study: Study,
    name: str,
    kind: str,
    graders: Sequence[User],
    grades_per_item: int,
    adjudicator: User | None = None,
    algorithms: Sequence[str] = tuple(THIRTEEN),
    selection: Selection | None = None,
) -> Round:
    """Of borders, cysts or drawing. `studies.readers.starting` makes a reader study."""
    adjudicator = adjudicator or account_of(user)
    round_ = open_round(user, study, name, graders, adjudicator, kind=kind, grades_per_item=grades_per_item)
    image_ids = chosen_images(user, study, kind, selection or Selection(), round_.seed)
    round_.plan = {"algorithms": list(algorithms)} if kind == Round.Kind.BORDERS else {"images": image_ids}
    round_.batch = study.batches.create(kind=Batch.Kind.ROUND) if kind == Round.Kind.CYSTS else None
    round_.save()
    if round_.batch:
        batches.advance(round_.batch)
    else:
        drawn = [RoundItem(round=round_, image_id=pk) for pk in image_ids]
        RoundItem.objects.bulk_create(
            border_items(round_, image_ids, algorithms) if kind == Round.Kind.BORDERS else drawn
        )
        deal(round_)
    announce(user, round_, len(image_ids))
    return round_


def border_items(round_: Round, image_ids: list[int], algorithms: Sequence[str]) -> list[RoundItem]:
    """One item for each distinct mask. An algorithm that returned no border has nothing to grade."""
    references = dict(Image.objects.filter(study=round_.study).values_list("pk", "border"))
    wanted = set(image_ids)
    named = borders.latest(borders.lesion_borders().filter(image__study=round_.study, name__in=algorithms))
    items: dict[tuple[int, str], RoundItem] = {}
    for pk, image, name, digest in (
        named.exclude(area=None).order_by("pk").values_list("pk", "image", "name", "mask_hash")
    ):
        if image in wanted:
            new = RoundItem(round=round_, image_id=image, reference_id=references[image], candidate_id=pk)
            items.setdefault((image, digest), new).methods.append(name)
    if not items:
        raise Refusal("Those images have no borders by those algorithms. Compute automatic borders first.")
    return list(items.values())


def deal(round_: Round) -> None:
    """Whole images go to graders in turn, so that loads are even and one image's items stay together."""
    by_image = defaultdict(list)
    for pk, image in round_.items.order_by("image", "pk").values_list("pk", "image"):
        by_image[image].append(pk)
    graders = list(round_.graders.order_by("pk"))
    hands = defaultdict(list)
    for turn, items in enumerate(random.Random(round_.seed).sample(list(by_image.values()), len(by_image))):
        for seat in range(round_.grades_per_item):
            hands[graders[(turn + seat) % len(graders)]].append(items)
    for grader, hand in hands.items():
        Assignment.objects.bulk_create(shuffled(round_, grader, hand), batch_size=5000)
        notices.work_waits(grader, round_.study)


def shuffled(round_: Round, grader: User, hand: list[list[int]], start: int = 0) -> list[Assignment]:
    order = random.Random(f"{round_.seed}-{grader.pk}")
    return [
        Assignment(round=round_, item_id=item, grader=grader, position=start + place * ITEMS_PER_IMAGE + offset)
        for place, items in enumerate(order.sample(hand, len(hand)))
        for offset, item in enumerate(order.sample(items, len(items)))
    ]


def next_position(round_: Round, grader: User) -> int:
    last = round_.assignments.filter(grader=grader).aggregate(last=Max("position"))["last"] or 0
    return (last // ITEMS_PER_IMAGE + 1) * ITEMS_PER_IMAGE


@transaction.atomic
def reassign(*, user: Actor, round_: Round, giver: User, taker: User) -> int:
    """Move unfinished work, but for items that `taker` has already: nobody grades an item twice. Returns how many."""
    rights.require_role(user, round_.study, rights.OWNERS)
    check_people(round_.study, [taker], round_.adjudicator)
    own = round_.assignments.filter(adjudication=False)
    if len(round_.plan.get("arms", ())) > 1:
        raise Refusal("Arms are compared within each reader, so their cases are not moved to another.")
    moving = still_wanted(own.filter(grader=giver, done=False, item__purpose=RoundItem.Purpose.CASE))
    moving = own.filter(pk__in=moving.values("pk")).exclude(item__in=own.filter(grader=taker).values("item"))
    list(RoundItem.objects.filter(pk__in=moving.values("item")).select_for_update(no_key=True).values_list("pk"))
    hand = defaultdict(list)
    for item, image in moving.order_by("item").values_list("item", "item__image"):
        hand[image].append(item)
    if not hand:
        raise Refusal(f"{giver} has no unfinished work that {taker} does not have too.")
    moved = shuffled(round_, taker, list(hand.values()), next_position(round_, taker))
    moving.delete()
    Assignment.objects.bulk_create(moved, batch_size=5000)
    round_.graders.add(taker)
    notices.work_waits(taker, round_.study)
    audit.record(
        round_.study, user, "work reassigned", round_.name, giver.username, {"to": taker.username, "items": len(moved)}
    )
    return len(moved)


@transaction.atomic
def set_adjudicator(*, user: Actor, round_: Round, adjudicator: User, seen: Seen = None) -> None:
    rights.require_role(user, round_.study, rights.OWNERS)
    lock(round_.study)
    round_.refresh_from_db()
    if not own_changes({"adjudicator": str(round_.adjudicator or "")}, {"adjudicator": adjudicator.username}, seen):
        return
    check_people(round_.study, list(round_.graders.all()), adjudicator)
    audit.record(
        round_.study, user, "adjudicator changed", round_.name, str(round_.adjudicator or ""), adjudicator.username
    )
    round_.adjudicator = adjudicator
    round_.save(update_fields=["adjudicator"])
    round_.assignments.filter(adjudication=True, done=False).delete()
    unsettled = round_.items.exclude(assignments__done=False)
    if round_.form is None:  # with several questions, one may be settled and another not
        unsettled = unsettled.exclude(outcomes__current=True)
    for item in list(unsettled.select_for_update(no_key=True)):
        item.round = round_
        settle(item)


def locked_round(user: Actor, round_: Round) -> None:
    rights.require_role(user, round_.study, rights.OWNERS)
    lock(round_.study)
    if not Round.objects.filter(pk=round_.pk).exists():
        raise Conflict(f"The round {round_} has been deleted.")


@transaction.atomic
def set_closed(*, user: Actor, round_: Round, closed: bool) -> None:
    """A closed round takes no more answers, and its readers can no longer fetch its photos."""
    locked_round(user, round_)
    if Round.objects.filter(pk=round_.pk).exclude(closed=closed).update(closed=closed):
        audit.record(round_.study, user, f"round {'closed' if closed else 'reopened'}", round_.name)


@transaction.atomic
def delete_round(*, user: Actor, round_: Round) -> None:
    """With its answers. Drawn borders stay, and so do runs that learned from it."""
    locked_round(user, round_)
    answers = round_.items.filter(grades__current=True).count()
    audit.record(round_.study, user, "round deleted", round_.name, before={"answers": answers})
    wrong = list(round_.items.filter(outcomes__value=WRONG_REFERENCE).exclude(candidate=None))
    if round_.batch_id:
        batches.discard(round_.batch_id, "The round was deleted.")
    with erasing():
        Change.objects.filter(kind=Change.Kind.GRADE, before__round=round_.pk).delete()
        Round.objects.filter(pk=round_.pk).delete()
        Batch.objects.filter(pk=round_.batch_id or 0).delete()
    for item in wrong:
        queue_redraw(item)
