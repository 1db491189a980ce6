"""What every run's report has, whatever its method."""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import compress

import numpy as np

from studies.cohorts import description as cohort_report
from studies.core.errors import Refusal
from studies.formats.sections import NOT_RECORDED, Section, Table
from studies.runs import results
from studies.runs.context import RunContext
from studies.runs.series import Series
from studies.runs.stored import cannot_read, stored_sections
from studies.runs.summaries import cases_of, scores_of

logger = logging.getLogger(__name__)


def shown_series(context: RunContext, choices: Mapping[str, str]) -> Series | None:
    """The result that a report is about, if it has a value for each image."""
    scored = context.run.digest and context.series and any(not result.excluded for result in context.results)
    return series if scored and context.has_values(series := context.chosen_series(choices)) else None


def testing(context: RunContext, choices: Mapping[str, str]) -> cohort_report.Testing | None:
    """For the flow of images."""
    if (series := shown_series(context, choices)) is None:
        return None
    listed = context.test.any(axis=0)
    scored = ~np.isnan(scores_of(context, series).values).all(axis=0)
    analyzed = sum(not result.excluded for result in context.results)
    tested = Counter(member.class_number for member in compress(context.members, np.ravel(scored)))
    return cohort_report.Testing(analyzed - int(listed.sum()), int((listed & ~scored).sum()), tested)


def described(context: RunContext) -> str:
    """A method may have changed since the run, which has kept its words of the time."""
    return context.run.method_record.get("description") or context.method.describe(context)


def methods_paragraph(context: RunContext) -> str:
    sentences = [cohort_report.describe(context.run.cohort), described(context)]
    if series := shown_series(context, {}):
        sentences.append(results.how_estimated(context, cases_of(context, scores_of(context, series))))
    return " ".join([*sentences, f"The software was dermastudy {context.run.versions['dermastudy']}."])


def report_sections(context: RunContext, choices: Mapping[str, str]) -> list[Section]:
    """The result in a sentence, and then the method's own sections."""
    if not (context.run.digest and any(not result.excluded for result in context.results)):
        return []
    series = shown_series(context, choices)
    lead = results.lead(context, series) if series else []
    try:
        return [*lead, *context.method.report(context, choices)]
    except Refusal:
        raise
    except Exception as error:
        logger.exception("The report of %s failed", context.run)
        return [*lead, *stored_sections(context, cannot_read(context.run, error))]


def attribution_table(context: RunContext) -> Table:
    credits = Counter(zip(context.metadata("attribution"), context.metadata("license"), strict=True))
    rows = [[who or NOT_RECORDED, license or NOT_RECORDED, count] for (who, license), count in credits.most_common()]
    return Table("Attributions", ["Credit", "License", "Images"], rows)
