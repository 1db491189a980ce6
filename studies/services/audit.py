from typing import Any

from studies.models import AuditEvent, Study
from studies.rights import Actor

COMMAND_LINE = "(command line)"  # no username has parentheses
CLEANUP = "(cleanup)"


def actor_name(user: Actor | str) -> str:
    return str(user) if user else COMMAND_LINE


def event(
    study: Study | None, user: Actor | str, action: str, subject: object, before: Any = None, after: Any = None
) -> AuditEvent:
    """An unsaved event. Pass issued codes only: never a source id, a file name or free text about a patient."""
    return AuditEvent(
        study=study, actor=actor_name(user), action=action, subject=str(subject)[:200], before=before, after=after
    )


def record(
    study: Study | None, user: Actor | str, action: str, subject: object, before: Any = None, after: Any = None
) -> None:
    event(study, user, action, subject, before, after).save()
