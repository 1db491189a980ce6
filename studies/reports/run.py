"""What every run's report has, whatever its method."""

from collections import Counter
from collections.abc import Mapping

from studies.methods.context import RunContext
from studies.reports import cohort as cohort_report
from studies.reports.sections import NOT_RECORDED, Section, Table


def methods_paragraph(context: RunContext) -> str:
    version = context.run.versions["dermastudy"]
    cohort, method = cohort_report.describe(context.run.cohort), context.method.describe(context)
    return f"{cohort} {method} The software was dermastudy {version}."


def report_sections(context: RunContext, choices: Mapping[str, str]) -> list[Section]:
    scored = context.run.digest and any(not result.excluded for result in context.results)
    return context.method.report(context, choices) if scored else []


def attribution_table(context: RunContext) -> Table:
    credits = Counter(zip(context.metadata("attribution"), context.metadata("license"), strict=True))
    rows = [[who or NOT_RECORDED, license or NOT_RECORDED, count] for (who, license), count in credits.most_common()]
    return Table("Attributions", ["Credit", "License", "Images"], rows)
