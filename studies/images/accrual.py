"""A study's images by site and diagnosis, and what they lack."""

from collections import Counter

from django.contrib.auth.models import User
from django.db.models import Count, Q

from studies.core import diagnoses, rights
from studies.formats.sections import Table
from studies.models import Study

MOST_DIAGNOSES = 6
WAITING = "Rows or masks with no image"


def broad_name(path: str) -> str:
    return diagnoses.name(
        diagnoses.MELANOMA if diagnoses.within(path, diagnoses.MELANOMA) else ":".join(path.split(":")[:3])
    )


def accrual_tables(user: User, study: Study) -> list[Table]:
    sites = list(rights.visible_sites(user).filter(study=study))
    images = study.images.filter(site__in=sites, rejected="")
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
