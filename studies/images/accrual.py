"""A study's images by site and diagnosis and over time, and what they lack."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Count, Q, TextField
from django.db.models.functions import Cast, Substr
from django.utils import timezone

from studies.core import diagnoses, rights
from studies.formats.sections import Table
from studies.images import rules, variables
from studies.models import Study
from studies.models.image import IN_USE

MOST_DIAGNOSES = 6
WIDTH = 600
HEIGHT = 120
WAITING = "Rows or masks with no image"


def broad_name(path: str) -> str:
    return diagnoses.name(
        diagnoses.MELANOMA if diagnoses.within(path, diagnoses.MELANOMA) else ":".join(path.split(":")[:3])
    )


def accrual_tables(user: User, study: Study) -> list[Table]:
    sites = list(rights.visible_sites(user).filter(study=study))
    images = study.images.filter(IN_USE, site__in=sites)
    gaps = {"No diagnosis": Q(diagnosis=""), "No manual border": Q(border=None), "No size in mm": Q(size_mm=None)}
    tallies = {f"count_{index}": Count("pk", gap) for index, gap in enumerate((None, *gaps.values()))}
    counts, totals = Counter[tuple[int, str]](), Counter[str]()  # by site and column, and by diagnosis
    for site, path, every, *lacking in images.values_list("site", "diagnosis").annotate(**tallies):
        counts.update(
            {(site, column): count for column, count in zip(("Images", *gaps), (every, *lacking), strict=True)}
        )
        if path:
            counts[site, broad_name(path)] += every
            totals[broad_name(path)] += every
    for site, count in study.sites.values_list("pk").annotate(Count("waiting__name_key", distinct=True)):
        counts[site, WAITING] = count
    names = [name for name, _ in totals.most_common()]
    for own in sites:
        counts[own.pk, "Other"] = sum(counts[own.pk, name] for name in names[MOST_DIAGNOSES:])

    def table(title: str, columns: list[str]) -> Table:
        rows = [[site.name, *(f"{counts[site.pk, column]:,}" for column in columns)] for site in sites]
        total = ["All", *(f"{sum(counts[site.pk, column] for site in sites):,}" for column in columns)]
        return Table(title, ["Site", *columns], rows, footer=[total] if len(sites) > 1 else [])

    shown = [*names[:MOST_DIAGNOSES], "Other"] if names[MOST_DIAGNOSES:] else names
    return [table("Accrual", ["Images", *shown]), table("What is missing", [*gaps, WAITING])]


@dataclass(frozen=True)
class Filled:
    name: str
    title: str
    required: bool
    shares: list[str]  # of each site's images that have a value


@dataclass(frozen=True)
class Completeness:
    sites: list[str]
    rows: list[Filled]


def completeness(user: User, study: Study) -> Completeness:
    """Of the study's own variables, the required ones, and all that some image has."""
    images = rights.images(user).filter(IN_USE, study=study)
    listed = [
        own for own in variables.editable(variables.visible(user, study)).values() if own.name != variables.WORDING
    ]
    if not rights.has_role(user, study, rights.OWNERS) and rights.has_role(user, study, rights.RESEARCHERS):
        listed = [own for own in listed if not own.identifying]
    counts = (Count(rules.expression(study, own)) for own in listed)
    by_site = images.values("site__name").annotate(every=Count("pk"), **{f"n{i}": own for i, own in enumerate(counts)})
    sites: list[Any] = list(by_site.order_by("site__name"))
    rows = [
        Filled(
            variable.name,
            variable.title,
            variable.required,
            [share(site[f"n{index}"], site["every"]) for site in sites],
        )
        for index, variable in enumerate(listed)
        if variable.pk or variable.required or any(site[f"n{index}"] for site in sites)
    ]
    return Completeness([site["site__name"] for site in sites], rows if sites else [])


def share(count: int, total: int) -> str:
    """Rounded down, so that 100% means every one."""
    return "<1%" if 0 < count * 100 < total else f"{count * 100 // total}%"


@dataclass(frozen=True)
class Curve:
    """For an SVG whose plot is WIDTH by HEIGHT, with its origin at the top left."""

    path: str
    total: int
    first_day: date
    top: int
    target_height: int


def curve(user: User, study: Study) -> Curve | None:
    """The number of images by the day of their upload, up to today."""
    images = rights.images(user).filter(IN_USE, study=study)
    # In UTC, as text: on SQLite, TruncDate would call Python for each row.
    daily = list(images.values_list(Substr(Cast("created_at", TextField()), 1, 10)).annotate(Count("pk")))
    if not daily:
        return None
    days = sorted((date.fromisoformat(day), count) for day, count in daily)
    total = sum(count for _, count in days)
    span = max((timezone.now().date() - days[0][0]).days, 0) + 1
    top = max(total, study.target or 0)
    reached = 0
    steps = [f"M0 {HEIGHT}"]
    for day, count in days:
        reached += count
        steps.append(f"H{WIDTH * (day - days[0][0]).days / span:.1f}V{HEIGHT * (1 - reached / top):.1f}")
    return Curve(f"{''.join(steps)}H{WIDTH}", total, days[0][0], top, round(HEIGHT * (1 - (study.target or 0) / top)))
