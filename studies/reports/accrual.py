"""A study's images by site and diagnosis, and what they lack."""

from collections import Counter

from django.contrib.auth.models import User
from django.db.models import Count, Q

from studies import diagnoses, rights
from studies.models import Study
from studies.reports.sections import Table

MOST_DIAGNOSES = 6


def broad_name(path: str) -> str:
    return diagnoses.name(
        diagnoses.MELANOMA if diagnoses.within(path, diagnoses.MELANOMA) else ":".join(path.split(":")[:3])
    )


def accrual_tables(user: User, study: Study) -> list[Table]:
    images = rights.images(user).filter(study=study, rejected="")
    sites = list(rights.visible_sites(user).filter(study=study))
    counts, totals = Counter[tuple[int, str]](), Counter[str]()
    for site, path, count in images.exclude(diagnosis="").values_list("site", "diagnosis").annotate(Count("pk")):
        counts[site, broad_name(path)] += count
        totals[broad_name(path)] += count
    names = [name for name, _ in totals.most_common()]
    groups = {name: [name] for name in names[:MOST_DIAGNOSES]} | (
        {"Other": names[MOST_DIAGNOSES:]} if names[MOST_DIAGNOSES:] else {}
    )
    gaps = {"No diagnosis": Q(diagnosis=""), "No manual border": Q(border=None), "No size in mm": Q(size_mm=None)}
    tallies = {f"count_{index}": Count("pk", gap) for index, gap in enumerate((None, *gaps.values()))}
    lacking = {row[0]: row[1:] for row in images.values_list("site").annotate(**tallies)}
    waiting = dict(study.sites.values_list("pk").annotate(Count("waiting__name_key", distinct=True)))

    def table(title: str, header: list[str], rows: list[list[int]]) -> Table:
        total = [["All", *(f"{sum(column):,}" for column in zip(*rows, strict=True))]] if len(rows) > 1 else []
        named = [[site.name, *(f"{count:,}" for count in row)] for site, row in zip(sites, rows, strict=True)]
        return Table(title, ["Site", *header], named, footer=total)

    own = {site.pk: lacking.get(site.pk, (0, 0, 0, 0)) for site in sites}
    accrued = [[own[s.pk][0], *(sum(counts[s.pk, name] for name in group) for group in groups.values())] for s in sites]
    return [
        table("Accrual", ["Images", *groups], accrued),
        table(
            "What is missing", [*gaps, "Rows or masks with no image"], [[*own[s.pk][1:], waiting[s.pk]] for s in sites]
        ),
    ]
