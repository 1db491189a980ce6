"""The rule for names that go into URLs and commands."""

import re
from collections.abc import Container
from itertools import count

from studies.core.errors import Refusal


def check_name(name: str, what: str, longest: int = 60) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name) or len(name) > longest:
        raise Refusal(
            f"{name[:100]!r} cannot name {what}. Use up to {longest} letters, digits, hyphens and underscores,"
            " beginning with a letter or a digit."
        )


def numbered(stem: str, taken: Container[str]) -> str:
    return next(name for name in (f"{stem}-{number}" for number in count(1)) if name not in taken)
