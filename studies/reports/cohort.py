"""Who is in a cohort, and who is not."""

from collections import Counter

from django.db.models import Count

from studies import diagnoses
from studies.models import Cohort, Run
from studies.reports.sections import Table


def class_names(cohort: Cohort) -> dict[bool | None, str]:
    if not cohort.labelled:
        return {None: "Images"}
    return {True: diagnoses.class_name(cohort.positive), False: diagnoses.class_name(cohort.negative)}


def flow_table(cohort: Cohort, run: Run | None = None) -> Table:
    excluded = list(cohort.exclusions.values_list("reason").annotate(count=Count("pk")).order_by("-count"))
    members = cohort.members.count()
    rows = [("In the study at the freeze", members + cohort.withdrawn + sum(count for _, count in excluded))]
    rows += [(f"Excluded: {reason}", count) for reason, count in excluded]
    rows += [("Erased since, on withdrawn consent", cohort.withdrawn)] if cohort.withdrawn else []
    rows.append(("In the cohort", members))
    if run and (dropped := list(run.results.exclude(excluded="").values_list("excluded").annotate(Count("pk")))):
        rows += [(f"Excluded by the run: {reason}", count) for reason, count in dropped]
        rows.append(("Analyzed", members - sum(count for _, count in dropped)))
    return Table("Flow of images", ["Step", "Images"], [(step, f"{count:,}") for step, count in rows])


def site_table(cohort: Cohort) -> Table:
    members = list(cohort.members.values_list("metadata__site", "label", "group_number"))
    names, counts = class_names(cohort), Counter((str(site), label) for site, label, _ in members)
    groups = Counter(str(site) for site, _ in {(site, group) for site, _, group in members})
    rows = [[site, *(counts[site, label] for label in names), groups[site]] for site in sorted(groups)]
    total = ["All", *(sum(own is label for _, own, _ in members) for label in names), len({g for _, _, g in members})]
    note = "A group is the images of one patient, lesion or duplicate picture. It never straddles a split."
    return Table("The cohort by site", ["Site", *names.values(), "Groups"], rows, note, [total], half=True)


def describe(cohort: Cohort) -> str:
    recipe, members = cohort.recipe, Counter(cohort.members.values_list("label", flat=True))
    counts = " and ".join(f"{members[label]:,} of {name}" for label, name in class_names(cohort).items())
    if recipe["from_file"]:
        how = "given in a file"
    elif recipe["by_site"]:
        how = "that each left one site out"
    else:
        stratified = "stratified by class, " if cohort.labelled else ""
        how = f"drawn at random ({stratified}{recipe['test_percent']}% test, seed {cohort.seed})"
    size = f"{members.total():,} images" + (f" ({counts})" if cohort.labelled else "")
    size += f", not counting {cohort.withdrawn:,} erased on withdrawn consent," if cohort.withdrawn else ""
    return (
        f"The cohort held {size} with {cohort.borders}"
        f" borders, at a long side of at most 1024 pixels. It had {recipe['splits']} splits {how}, with the images"
        " of one patient, lesion or duplicate picture on one side."
    )
