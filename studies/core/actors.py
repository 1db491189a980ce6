"""Who acts: a person's account, or a named part of the system."""

from dataclasses import dataclass
from typing import TypeAlias

from django.contrib.auth.models import User

from studies.models import Upload


@dataclass(frozen=True)
class System:
    """It has an administrator's rights. Its name is in parentheses, as no username is."""

    username: str
    is_superuser = True


Actor: TypeAlias = User | System

COMMAND_LINE = System("(command line)")
CLEANUP = System("(cleanup)")


def account_of(actor: Actor) -> User | None:
    """For a column that names an author. It is empty where the command line was."""
    return None if isinstance(actor, System) else actor


def sender_of(upload: Upload) -> Actor:
    return upload.created_by or COMMAND_LINE
