"""What an upload will do or did, in sum."""

from django.db.models import Count, Q

from studies.formats.sections import Table
from studies.intake.uploads import outcome_counts
from studies.models import Site, Upload, UploadItem

Kind, Outcome = UploadItem.Kind, UploadItem.Outcome


def outcome_summary(upload: Upload) -> tuple[Table, list[str]]:
    """The counts by kind and outcome, and the outcomes that occur."""
    counts = outcome_counts(upload)
    outcomes = [outcome for outcome in Outcome.values if any(outcome in own for own in counts.values())]
    rows = [[kind.capitalize(), *(own.get(outcome, "") for outcome in outcomes)] for kind, own in counts.items()]
    title = "What will happen" if upload.open else "What happened"
    return Table(title, ["Kind", *map(str.capitalize, outcomes)], rows, half=True), outcomes


def site_table(upload: Upload) -> Table:
    """Where the images go, and which sites would be made. Empty unless a table names sites."""
    known = {Site.DEFAULT, *upload.study.sites.values_list("name", flat=True)}
    items = upload.items.exclude(site_name="").values_list("site_name").order_by("site_name")
    added = dict(items.annotate(added=Count("pk", Q(kind=Kind.IMAGE, outcome=Outcome.ADDED))))
    if upload.site or added.keys() <= {Site.DEFAULT}:
        added = {}
    rows = [[name if name in known else f"{name} (new)", count] for name, count in added.items()]
    note = "A new site is made for good. If it is one of the study's under another name, correct the table first."
    return Table("Sites", ["Site", "New images"], rows, note if added.keys() - known else "", half=True)
