"""The tables of a study, a cohort and an upload."""

import json
from collections.abc import Iterator
from typing import Any

from studies.cohorts import designs
from studies.core import diagnoses, rights
from studies.core.audit import matching
from studies.core.errors import Refusal
from studies.core.paging import paged
from studies.exports.query import Query
from studies.formats.table import Table, from_rows
from studies.images import tombstones
from studies.models import Cohort, Image, Withdrawal

DETAILS: dict[str, type] = {field: float if field in ("age", "size_mm") else str for field in Image.DETAILS}
IMAGE_COLUMNS: dict[str, type] = {
    "site": str,
    "patient": str,
    "lesion": str,
    **DETAILS,
    "width": int,
    "height": int,
    "border_area": int,
}


def cohort_of(query: Query) -> Cohort:
    if cohort := query.cohort or (query.run and query.run.cohort):
        return cohort
    raise Refusal(
        f"Name a cohort. The study has: {', '.join(query.study.cohorts.values_list('name', flat=True)) or 'none'}."
    )


def described(code: str, name: list[str], details: dict[str, Any]) -> list[Any]:
    values = details | {"diagnosis": diagnoses.name(details["diagnosis"])}
    return [code, *name, *(values[column] for column in IMAGE_COLUMNS), details["diagnosis"]]


def images(query: Query, *, identified: bool | None = None) -> Table:
    """As they are now, or with a cohort, as they were frozen. Source names only for those who may see them."""
    own = set(rights.own_sites(query.user).filter(study=query.study).values_list("pk", flat=True))
    identified = bool(own) if identified is None else identified
    columns = {"image": str, **({"source_name": str} if identified else {}), **IMAGE_COLUMNS, "diagnosis_path": str}

    def name(site: int, source_name: str) -> list[str]:
        return [source_name if site in own else ""] if identified else []

    if query.cohort or query.run:
        rights.require_role(query.user, query.study, rights.RESEARCHERS)
        fields = ("code", "image__site", "image__source_name", "metadata", "label", "group_number", "image__rejected")
        frozen = (
            [
                *described(code, name(site, source), metadata),
                None if label is None else int(label),
                group,
                int(bool(gone)),
            ]
            for code, site, source, metadata, label, group, gone in paged(cohort_of(query).members.all(), *fields)
        )
        return from_rows(columns | {"label": int, "group": int, "withheld": int}, frozen)
    lookups = ["site__name", "patient__code", "lesion__code", *DETAILS, "width", "height", "border__area"]
    visible = rights.images(query.user).filter(study=query.study, rejected="")
    rows = (
        described(code, name(site, source), dict(zip(IMAGE_COLUMNS, values, strict=True)))
        for code, site, source, *values in paged(visible, "code", "site", "source_name", *lookups, key="code")
    )
    return from_rows(columns, rows)


def split_rows(cohort: Cohort, *, with_withheld: bool) -> Iterator[tuple[int, str, str]]:
    members = cohort.members.all() if with_withheld else cohort.members.filter(image__rejected="")
    codes = set(members.values_list("code", flat=True))
    for number, train, test in paged(cohort.splits.all(), "number", "train", "test", key="number", size=1):
        for part, side in (("train", train), ("test", test)):
            yield from ((number, code, part) for code in side if code in codes)


def splits(query: Query, *, with_withheld: bool = True) -> Table:
    rows = split_rows(cohort_of(query), with_withheld=with_withheld)
    return from_rows({"split": int, "image": str, "part": str}, rows)


def scores_template(query: Query) -> Table:
    """To be filled in and uploaded."""
    cohort = cohort_of(query)
    fingerprint = designs.fingerprint(cohort)
    rows = ((*row, fingerprint, None) for row in split_rows(cohort, with_withheld=False))
    return from_rows({"split": int, "image": str, "part": str, "cohort": str, "score": float}, rows)


def exclusions(query: Query) -> Table:
    return from_rows(
        {"image": str, "reason": str}, paged(cohort_of(query).exclusions.all(), "code", "reason", key="code")
    )


def audit(query: Query) -> Table:
    events = matching(query.study, query.audit_filters)
    rows = (
        [
            at.isoformat(),
            actor,
            action,
            subject,
            *(None if v is None else json.dumps(v, sort_keys=True) for v in values),
        ]
        for at, actor, action, subject, *values in paged(events, "at", "actor", "action", "subject", "before", "after")
    )
    return from_rows(dict.fromkeys(("time", "actor", "action", "subject", "before", "after"), str), rows)


def upload_report(query: Query) -> Table:
    if query.upload is None:
        raise Refusal("Name an upload.")
    rights.require(rights.uploads(query.user), query.upload.pk)
    rows = paged(query.upload.items.all(), "path", "row", "kind", "name", "outcome", "message", "image__code")
    return from_rows(
        {"file": str, "row": int, "kind": str, "name": str, "outcome": str, "message": str, "image": str}, rows
    )


def withdrawals(query: Query) -> Table:
    listed = Withdrawal.objects.filter(site__study=query.study).select_related("site").order_by("pk")
    rows = [tombstones.as_row(query.study, tombstone) for tombstone in listed]
    return from_rows(dict.fromkeys(tombstones.COLUMNS, str), rows)
