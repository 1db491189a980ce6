"""A run made from the scores of a model that ran elsewhere, after checking that they are for this cohort."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db import transaction

from analysis.arrays import Flags, Floats, Integers
from analysis.evaluation.cases import Design
from analysis.evaluation.leakage import training_advantage
from studies.cohorts import designs
from studies.cohorts.split_tables import ImageNames, SplitRow, read_split_table
from studies.cohorts.splits import PARTS
from studies.core import rights
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.formats.file_names import image_name
from studies.formats.sheets import number
from studies.images.columns import is_blank
from studies.models import Cohort, CohortMember, Run, Split
from studies.runs import lifecycle

THRESHOLD_HELP = "Empty: chosen on the validation or training scores, or without those, 0.5 for scores from 0 to 1."
SURE_Z = 4
TEMPLATE = "If they are for this cohort, send them in the scores.csv of its download, whose `cohort` column says so."


@dataclass(frozen=True)
class Grid:
    """Arrays are (splits, members), but for `classes`; `by_class` has a further axis."""

    cohort: Cohort
    members: list[CohortMember]
    classes: Integers
    train: Flags
    validation: Flags
    test: Flags
    by_class: Floats  # of two classes, only the positive one's

    @property
    def positive(self) -> Flags:
        return self.classes == 0

    @property
    def scores(self) -> Floats:
        return self.by_class[..., 0]

    @property
    def given(self) -> Flags:
        return ~np.isnan(self.scores)


@transaction.atomic
def import_scores(
    *, user: Actor, cohort: Cohort, name: str, table: bytes, threshold: float | None = None, notes: str = ""
) -> Run:
    rights.require_role(user, cohort.study, rights.RESEARCHERS)
    typed = {} if threshold is None else {"threshold": threshold, "threshold_typed": True}
    parameters = lifecycle.resolved_parameters(user, cohort, "external", typed)
    if threshold is not None and not cohort.has_two_classes:
        raise Refusal("With more than two classes the highest score makes the call, so give no threshold.")
    options: dict[str, Any] = {"one_split": cohort.splits.count() == 1, "classes": cohort.classes}
    rows = read_split_table(table, "score", "scores", optional=("part", "cohort"), **options)
    fingerprinted = check_fingerprints(cohort, rows)
    grid = read_grid(user, cohort, rows)
    if not fingerprinted and not cohort.test_only:
        check_pattern(grid)
    check_sides(grid, has_threshold=threshold is not None)
    inputs: dict[int, dict[str, Any]] = defaultdict(dict)
    for split, column in np.argwhere(grid.given).tolist():
        own = grid.by_class[split, column].tolist()
        inputs[grid.members[column].pk][str(split + 1)] = own[0] if cohort.has_two_classes else own
    return lifecycle.create_run(user, cohort, "external", name, parameters, inputs=inputs, notes=notes)


def check_fingerprints(cohort: Cohort, rows: list[SplitRow]) -> bool:
    """Whether the file says that it is for this cohort. Refuses one that says otherwise."""
    stated = {row.others.get("cohort", "").lower() for row in rows} - {""}
    own = designs.fingerprint(cohort)
    for text in sorted(stated - {own, cohort.name.lower()}):
        others = (other.name for other in cohort.study.cohorts.all() if designs.fingerprint(other) == text)
        whose = next(others, text[:60])
        raise Refusal(f"The file's `cohort` column says that these scores are for {whose}, not for {cohort}.")
    return own in stated


def read_grid(user: Actor, cohort: Cohort, rows: list[SplitRow]) -> Grid:
    members = list(cohort.members.select_related("image").order_by("pk"))
    # A test-only cohort may be any part of what a model has scored.
    known = rights.images(user).filter(study=cohort.study) if cohort.test_only else []
    names = ImageNames(
        {*known, *(member.image for member in members)}, by_source=rights.has_role(user, cohort.study, rights.OWNERS)
    )
    columns = {member.image_id: column for column, member in enumerate(members)}
    codes = [member.code for member in members]
    parts = {part: designs.part_of(cohort, part, codes) for part in Split.PARTS}
    listed = {code for sides in cohort.splits.values_list(*Split.PARTS) for side in sides for code in side}
    erased = listed - set(codes)
    width = 1 if cohort.has_two_classes else len(cohort.classes)
    scores = np.full((*parts["test"].shape, width), np.nan)
    for row in rows:
        if erased and image_name(row.image).upper() in erased:
            continue
        if row.split > len(scores):
            raise row.error(f"the cohort has no split {row.split}.")
        if (column := columns.get(names.find(row).pk)) is None:
            continue
        place = (row.split - 1, column)
        stated = row.others.get("part", "")
        part = next((part for part, side in parts.items() if side[place]), "")
        if stated and PARTS.get(stated.casefold()) != part:
            side = f"on the {part} side" if part else "on neither side"
            raise row.error(
                f"the part is {stated[:100]!r}, but {cohort} has {row.image} {side} of split {row.split}."
                " Were these scores made for another cohort?"
            )
        if not all(map(is_blank, row.values)):
            given = read_scores(row)[:width]
            if not np.isnan(scores[place]).all() and scores[place].tolist() != given:
                raise row.error(f"{row.image} has two different scores in split {row.split}.")
            scores[place] = given
    classes = np.array([member.class_number for member in members])
    return Grid(cohort, members, classes, parts["train"], parts["validation"], parts["test"], scores)


def read_scores(row: SplitRow) -> list[float]:
    try:
        return [number(text) for text in row.values]
    except Refusal as refusal:
        which = "column 'score'" if len(row.values) == 1 else "each class needs a score"
        raise row.error(f"{which}: {refusal}") from None


def check_pattern(grid: Grid) -> None:
    """Scores that were made with another cohort's splits show it, in which images have one or in how right they are."""
    codes = [member.code for member in grid.members]
    sites = [member.metadata["site"] for member in grid.members]
    count = len(grid.test)
    follows_own = not (grid.given & ~grid.test).any()
    for other in grid.cohort.study.cohorts.exclude(pk=grid.cohort.pk):
        train, test = designs.sides_of(other, codes)
        if len(test) < grid.given.any(axis=1).sum():
            continue
        is_random = designs.design(other, train, test, sites) is Design.RANDOM
        train, test = (np.vstack([side, np.zeros_like(grid.test)])[:count] for side in (train, test))
        mixed_up = f"These scores seem to have been made with the splits of {other}, not those of {grid.cohort}"
        if not follows_own and not (grid.given & ~test).any():
            raise Refusal(f"{mixed_up}: only images that {other} tests have one. {TEMPLATE}")
        theirs = training_advantage(grid.scores, grid.positive, train, test, grid.test)
        ours = training_advantage(grid.scores, grid.positive, grid.train, grid.test, test)
        # Test sides that stay the same are one observation, not many, and may simply be harder.
        z, least = (theirs.z, 0.6) if is_random else (theirs.z / np.sqrt(count), 0.7)
        if z >= SURE_Z and theirs.chance >= max(least, ours.chance):
            raise Refusal(f"{mixed_up}: they are far better on the images that {other} trains on. {TEMPLATE}")
    tested, trained = ((grid.given & side).sum() / max(side.sum(), 1) for side in (grid.test, grid.train))
    if tested < 0.5 and trained > 0 and (grid.given != grid.given[0]).any():
        raise Refusal(
            f"Only {tested:.0%} of the test sides have a score, while other images in each split have one."
            f" These scores seem to have been made with other splits than those of {grid.cohort}. {TEMPLATE}"
        )


def check_sides(grid: Grid, *, has_threshold: bool) -> None:
    are_probabilities = not ((grid.scores < 0) | (grid.scores > 1)).any()
    for split, given in enumerate(grid.given):
        train, validation, test = (side[split] & given for side in (grid.train, grid.validation, grid.test))
        if len(np.unique(grid.classes[test])) < len(grid.cohort.classes):
            lacking = "one or both classes" if grid.cohort.has_two_classes else "some of the classes"
            raise Refusal(f"The file lacks scores for {lacking} on the test side of split {split + 1}.")
        can_choose = any(len(np.unique(grid.classes[side])) == 2 for side in (train, validation))
        if grid.cohort.has_two_classes and not (has_threshold or are_probabilities or can_choose):
            raise Refusal("The scores are not all from 0 to 1, so give a threshold, or include training-side scores.")
