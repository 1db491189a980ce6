"""Archiving and deleting cohorts and runs."""

from django.core.exceptions import PermissionDenied
from django.db import transaction

from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.errors import Conflict, Refusal
from studies.core.immutability import erasing
from studies.core.studies import lock
from studies.models import Batch, Cohort, Run, Study


def may_delete(user: Actor, work: Cohort | Run) -> bool:
    return work.created_by == user or rights.has_role(user, work.study, rights.OWNERS)


def locked(user: Actor, work: Cohort | Run) -> None:
    rights.require_role(user, work.study, rights.RESEARCHERS)
    lock(work.study)
    if not type(work).objects.filter(pk=work.pk).exists():
        raise Conflict(f"{work} has been deleted.")


@transaction.atomic
def set_archived(*, user: Actor, work: Cohort | Run, archived: bool) -> None:
    """What is archived leaves the lists and the choices. Its page and its downloads stay."""
    locked(user, work)
    if type(work).objects.filter(pk=work.pk).exclude(archived=archived).update(archived=archived):
        audit.record(work.study, user, f"{work._meta.model_name} {'archived' if archived else 'unarchived'}", work)


def uses_of(work: Cohort | Run) -> list[str]:
    if isinstance(work, Cohort):
        return [f"the run {name}" for name in work.runs.order_by("name").values_list("name", flat=True)]
    found = ["its own unfinished work (cancel it first)"] * Batch.objects.get(pk=work.batch_id).active
    is_selector = Study.objects.filter(selector__run=work).exists()
    return found + ["the study's automatic borders"] * is_selector


@transaction.atomic
def delete_work(*, user: Actor, work: Cohort | Run) -> None:
    locked(user, work)
    if not may_delete(user, work):
        raise PermissionDenied("Only an owner, or whoever made it, deletes it.")
    if used_by := uses_of(work):
        raise Refusal(f"{work} is used by {', '.join(used_by[:10])}, so it stays. It can be archived.")
    audit.record(work.study, user, f"{work._meta.model_name} deleted", work)
    with erasing():
        type(work).objects.filter(pk=work.pk).delete()
        if isinstance(work, Run):
            Batch.objects.filter(pk=work.batch_id).delete()
