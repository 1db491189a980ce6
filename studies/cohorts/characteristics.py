"""A manuscript's Table 1: who is in a cohort, by class and by site."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from studies.cohorts.description import class_names
from studies.core import diagnoses
from studies.formats.sections import MISSING, NOT_RECORDED, Table
from studies.images.variables import built_in, in_order
from studies.models import Cohort, Variable

Columns: TypeAlias = Mapping[str, list[dict[str, Any]]]  # the frozen details of each column's images
MOST_LEVELS = 10


def characteristics(cohort: Cohort) -> list[Table]:
    names = class_names(cohort)
    frozen = [Variable(**definition) for definition in cohort.variables]
    empty = {own.name: None if own.type == Variable.Type.NUMBER else "" for own in frozen}
    members = [
        empty | own | own.get("values", {}) | {"class": names[number]}
        for own, number in cohort.members.values_list("metadata", "class_number")
    ]
    for own in members:
        own["diagnosis"] = diagnoses.name(own["diagnosis"])

    def columns(key: str, values: list[str]) -> Columns:
        return {value: [own for own in members if own[key] == value] for value in values}

    by_class = columns("class", list(names.values())) if cohort.classes else {}
    tables = [table("Table 1. The cohort by class", members, by_class, ["site"], frozen)]
    if len(sites := sorted({own["site"] for own in members})) > 1:
        tables.append(
            table("Table 1, by site", members, columns("site", sites), (["class"] if cohort.classes else []), frozen)
        )
    return tables


def table(
    title: str, members: list[dict[str, Any]], columns: Columns, across: list[str], frozen: list[Variable]
) -> Table:
    groups = [members, *columns.values()]
    rows = [["Images", *(f"{len(group):,}" for group in groups)]]
    for kind in ("patient", "lesion"):
        if any(own[kind] for own in members):
            rows.append([f"Known {kind}s", *(f"{len({own[kind] for own in group} - {''}):,}" for group in groups)])
    rows += [*number_rows("Age in years", "age", groups), *number_rows("Size in mm", "size_mm", groups)]
    for key in (*across, "sex", "body_site", "skin_type", "diagnosis"):
        rows += level_rows(key.replace("_", " ").capitalize(), built_in().get(key) or Variable(name=key), groups)
    for variable in frozen:
        label = variable.title + (f" in {variable.unit}" if variable.unit else "")
        is_number = variable.type == Variable.Type.NUMBER
        rows += number_rows(label, variable.name, groups) if is_number else level_rows(label, variable, groups)
    note = "Counts are of images, with their share of the column. A detail that no image has is left out."
    return Table(title, ["Characteristic", "All", *columns], rows, note, detail=True)


def counted(count: int, group: list[Any]) -> str:
    return f"{count:,} ({count / len(group):.0%})" if group else MISSING


def number_rows(title: str, key: str, groups: list[list[dict[str, Any]]]) -> Iterator[list[str]]:
    known = [[own[key] for own in group if own[key] is not None] for group in groups]
    if known[0]:
        quartiles = (np.percentile(values, [50, 25, 75]).round(2) if values else None for values in known)
        cells = (MISSING if own is None else "{:g} ({:g} to {:g})".format(*own) for own in quartiles)
        yield [f"{title}, median (quartiles)", *cells]
        if len(known[0]) < len(groups[0]):
            missing = (counted(len(group) - len(values), group) for group, values in zip(groups, known, strict=True))
            yield [f"{title}: {NOT_RECORDED}", *missing]


def level_rows(title: str, variable: Variable, groups: list[list[dict[str, Any]]]) -> Iterator[list[str]]:
    key = variable.name
    counts = [Counter(own[key] for own in group) for group in groups]
    common = sorted(counts[0].keys() - {""}, key=lambda level: (-counts[0][level], level))
    shown = common if key == "site" or len(common) <= MOST_LEVELS + 1 else common[:MOST_LEVELS]
    levels = {level: [level] for level in in_order(variable, shown)} | {
        "all others": common[len(shown) :],
        NOT_RECORDED: [""],
    }
    for name, own in levels.items():
        if common and any(counts[0][level] for level in own):
            cells = (
                counted(sum(count[level] for level in own), group) for count, group in zip(counts, groups, strict=True)
            )
            yield [f"{title}: {name}", *cells]
