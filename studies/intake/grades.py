"""Recording a table of border grades. They go into one round, which is settled like any other."""

import re
import secrets

from django.contrib.auth.models import User
from django.db.models import Q

from studies.accounts import people
from studies.cohorts.split_tables import ImageNames
from studies.core import rights
from studies.core.actors import sender_of
from studies.core.errors import Refusal
from studies.core.names import numbered
from studies.grading import answers
from studies.grading.rounds import possible_graders
from studies.images import borders
from studies.intake.recording import NOT_AS_PREVIEWED, TO_OVERWRITE
from studies.models import Border, Change, Image, Role, Round, Upload, UploadItem

Outcome = UploadItem.Outcome
ROUND_NAME = "imported"


def record_grades(upload: Upload, items: list[UploadItem], *, confirmed: bool) -> None:
    keys = {item.name_key for item in items}
    images = upload.study.images.filter(Q(name_key__in=keys) | Q(code__in=[key.upper() for key in keys]))
    names = ImageNames(images.filter(site=upload.site) if upload.site else images, by_source=True)
    is_owner = rights.has_role(sender_of(upload), upload.study, rights.OWNERS)
    arriving = upload.items.filter(name_key__in=keys, kind__in=("image", "mask"), outcome=Outcome.ADDED)
    undecided = set() if confirmed else set(arriving.values_list("name_key", flat=True))
    for item in items:
        try:
            if not is_owner:
                raise Refusal("Only owners import grades.")
            if item.content.get("stale"):
                item.report(Outcome.IGNORED, "Stale: it was given against an earlier manual border.")
            elif item.name_key in undecided:
                item.report(Outcome.ADDED, "To be checked once its image and borders are in.")
            else:
                record_grade(upload, item, names.get(item.name), confirmed)
        except Refusal as refusal:
            item.report(Outcome.REFUSED, str(refusal)[0].upper() + str(refusal)[1:])


def record_grade(upload: Upload, item: UploadItem, image: Image, confirmed: bool) -> None:
    method, value = item.content["method"].lower(), item.content["grade"]
    candidate = borders.lesion_borders().filter(image=image, name=method).order_by("pk").last()
    if image.border_id is None:
        raise Refusal("The image has no manual border for the grade to refer to.")
    if candidate is None or method == Border.MANUAL:
        raise Refusal(
            f"The image has no {method} border. Compute automatic borders, or import that tool's masks, first."
        )
    if candidate.area is None:
        raise Refusal(f"{method} returned no border for this image, so there is nothing to grade.")
    round_, grader = imported_round(upload, method), account_for(upload, item.content["grader"])
    entry = round_.items.get_or_create(
        image=image, candidate=candidate, reference_id=image.border_id, methods=[method]
    )[0]
    entry = answers.locked_item(entry.pk)
    who = {"grader": grader, "adjudication": item.content.get("role") == "adjudicator"}
    old = entry.grades.filter(current=True, **who).first()
    if old and old.value == value:
        return item.report(Outcome.UNCHANGED)
    if old and old.created_at > upload.created_at:
        raise Refusal("Another row gives this grader a different grade for this border.")
    if old and not upload.overwrite:
        item.flag = UploadItem.Flag.OVERWRITES
        raise Refusal(f"This would change the grade: {old.value} → {value}. If that is meant, {TO_OVERWRITE}.")
    if old and confirmed and item.outcome != Outcome.CHANGED:
        raise Refusal(NOT_AS_PREVIEWED)
    if not who["adjudication"]:
        round_.graders.add(grader)
    answers.store(entry.assignments.get_or_create(round=round_, **who, defaults={"position": 0})[0], entry, value)
    place = {"item": entry.pk, "grader": grader.pk, "adjudication": who["adjudication"]}
    before, after = place | {"value": old.value if old else ""}, {"value": value}
    upload.changes.create(kind=Change.Kind.GRADE, image=image, created=not old, before=before, after=after)
    return item.report(Outcome.CHANGED, f"grade: {old.value} → {value}") if old else item.report(Outcome.ADDED)


def imported_round(upload: Upload, method: str) -> Round:
    rounds = upload.study.rounds
    round_ = rounds.filter(plan__imported=True).first()
    if round_ is None:
        taken = set(rounds.values_list("name", flat=True))
        round_ = rounds.create(
            name=numbered(ROUND_NAME, taken) if ROUND_NAME in taken else ROUND_NAME,
            kind=Round.Kind.BORDERS,
            adjudicator=upload.created_by,
            grades_per_item=1,
            seed=secrets.randbits(62),
            plan={"imported": True, "algorithms": []},
        )
    if method not in round_.plan["algorithms"]:
        round_.plan["algorithms"].append(method)
        round_.save()
    return round_


def account_for(upload: Upload, name: str) -> User:
    """A grader of this study by that name, or a new account. A namesake elsewhere on the server gains nothing."""
    plain = re.sub(r"[^\w.@+-]+", "-", name).strip("-") or "grader"
    options = (plain, f"{plain[:80]}@{upload.study.slug}")
    for username in options:
        if known := possible_graders(upload.study).filter(username__iexact=username).first():
            return known
    for username in options:
        if not User.objects.filter(username__iexact=username).exists():
            account = people.create_account(username=username)
            people.give_role(user=sender_of(upload), study=upload.study, account=account, role=Role.GRADER)
            return account
    raise Refusal(f"The name {name} is taken by someone who is no grader here. Give them the role, or change the name.")
