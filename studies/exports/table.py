"""A table to export: typed columns, and pages of values that are read as they are written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

from django.db.models import QuerySet

from studies.models import Cohort, Round, Run, Study, Upload
from studies.rights import Actor

Page: TypeAlias = Sequence[Sequence[Any]]  # one list for each column


@dataclass(frozen=True)
class Table:
    columns: dict[str, type]
    pages: Iterable[Page]


@dataclass(frozen=True)
class Query:
    """What to export. The filters apply to `features`."""

    user: Actor
    study: Study
    cohort: Cohort | None = None
    run: Run | None = None
    round: Round | None = None
    upload: Upload | None = None
    series: int | None = None  # which of the run's results; None for the main one
    compared: Sequence[tuple[Run, int | None]] = ()  # with `run`
    wide: bool = False
    splits: Sequence[int] = ()
    features: Sequence[str] = ()
    images: Sequence[str] = ()
    setting: dict[str, str] = field(default_factory=dict)
    audit_filters: dict[str, Any] = field(default_factory=dict)

    def given(self) -> dict[str, str]:
        """The parts that narrow or shape the export, each with a few words for it."""
        words = {
            **{part: f"a {part}" for part in ("cohort", "run", "round")},
            **{part: f"a filter on {part}" for part in ("splits", "features", "images", "setting")},
            "series": "a choice of result",
            "compared": "more than one run",
            "upload": "an upload",
            "wide": "the wide shape",
            "audit_filters": "the audit trail's filters",
        }
        given = {part for part in words if getattr(self, part)} | ({"series"} if self.series == 0 else set())
        return {part: text for part, text in words.items() if part in given}


def from_rows(columns: dict[str, type], rows: Iterable[Sequence[Any]]) -> Table:
    def pages() -> Iterator[Page]:
        remaining = iter(rows)
        while page := list(islice(remaining, 2000)):
            yield list(zip(*page, strict=True))

    return Table(columns, pages())


def paged(query: QuerySet[Any], *fields: str, key: str = "pk", size: int = 2000) -> Iterator[tuple[Any, ...]]:
    """Rows in the order of `key`, by separate queries: on SQLite, an open cursor would block every writer."""
    query = query.order_by(key).values_list(key, *fields)
    page = list(query[:size])
    while page:
        yield from (row[1:] for row in page)
        page = list(query.filter(**{f"{key}__gt": page[-1][0]})[:size])
