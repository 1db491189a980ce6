"""A run made from the scores of a model that ran elsewhere."""

from collections import defaultdict

from django.db import transaction

from studies import rights
from studies.errors import Refusal
from studies.intake.columns import is_blank
from studies.intake.sheets import number
from studies.intake.split_tables import ImageNames, read_split_table
from studies.models import Cohort, Run, Split
from studies.rights import Actor
from studies.services import runs

THRESHOLD_HELP = "Used only if the file has no training-side scores. For scores from 0 to 1, the default is 0.5."


@transaction.atomic
def import_scores(
    *, user: Actor, cohort: Cohort, name: str, table: bytes, threshold: float | None = None, notes: str = ""
) -> Run:
    rights.require_role(user, cohort.study, rights.RESEARCHERS)
    parameters = runs.resolved_parameters(
        user, cohort, "external", {} if threshold is None else {"threshold": threshold}
    )
    members = {member.image: member for member in cohort.members.select_related("image")}
    names = ImageNames(members, by_source=rights.has_role(user, cohort.study, rights.OWNERS))
    splits = {split.number: split for split in cohort.splits.all()}
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    for row in read_split_table(table, "score", "scores"):
        member = members[names.find(row)]
        if row.split not in splits:
            raise row.error(f"the cohort has no split {row.split}.")
        if is_blank(row.value):
            continue
        try:
            score = number(row.value)
        except Refusal as refusal:
            raise row.error(f"column 'score': {refusal}") from None
        if scores[member.pk].setdefault(str(row.split), score) != score:
            raise row.error(f"{row.image} has two different scores in split {row.split}.")
    by_code = {member.code: member for member in members.values()}
    are_probabilities = all(0 <= score <= 1 for own in scores.values() for score in own.values())

    def has_both_classes(split: Split, codes: list[str]) -> bool:
        side = (by_code[code] for code in codes if code in by_code)
        return len({member.label for member in side if str(split.number) in scores[member.pk]}) == 2

    for split in splits.values():
        if not has_both_classes(split, split.test):
            raise Refusal(f"The file lacks scores for one or both classes on the test side of split {split.number}.")
        if threshold is None and not are_probabilities and not has_both_classes(split, split.train):
            raise Refusal("The scores are not all from 0 to 1, so give a threshold, or include training-side scores.")
    return runs.create_run(user, cohort, "external", name, parameters, inputs=scores, notes=notes)
