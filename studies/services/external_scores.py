"""A run made from the scores of a model that ran elsewhere."""

from collections import defaultdict

from django.db import transaction

from studies import rights
from studies.errors import Refusal
from studies.intake.columns import is_blank
from studies.intake.sheets import number
from studies.intake.split_tables import ImageNames, read_split_table
from studies.models import Cohort, Run
from studies.rights import Actor
from studies.services import runs


@transaction.atomic
def import_scores(
    *, user: Actor, cohort: Cohort, name: str, table: bytes, threshold: float = 0.5, notes: str = ""
) -> Run:
    rights.require_role(user, cohort.study, rights.RESEARCHERS)
    parameters = runs.resolved_parameters(user, cohort, "external", {"threshold": threshold})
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
    for split in splits.values():
        tested = (by_code[code] for code in split.test if code in by_code)
        if len({member.label for member in tested if str(split.number) in scores[member.pk]}) < 2:
            raise Refusal(f"The file lacks scores for one or both classes on the test side of split {split.number}.")
    return runs.create_run(user, cohort, "external", name, parameters, inputs=scores, notes=notes)
