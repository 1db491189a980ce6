"""Every download of study data: who may have it, and its entry in the audit trail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from studies import rights
from studies.errors import Refusal
from studies.exports import archives, grading_tables, run_tables, study_tables
from studies.exports.formats import table_stream
from studies.exports.table import Query
from studies.models import Role
from studies.services import audit


@dataclass(frozen=True)
class Export:
    make: Callable[[Query], Any]
    roles: tuple[Role, ...] = rights.RESEARCHERS
    is_archive: bool = False


EXPORTS = {
    "images": Export(study_tables.images, rights.VIEWERS),
    "splits": Export(study_tables.splits),
    "exclusions": Export(study_tables.exclusions),
    "features": Export(run_tables.features),
    "metrics": Export(run_tables.metrics),
    "baselines": Export(run_tables.baselines),
    "cysts": Export(run_tables.cysts),
    "grades": Export(grading_tables.grades),
    "consensus": Export(grading_tables.consensus),
    "marks": Export(grading_tables.marks),
    "agreement": Export(grading_tables.agreement),
    "audit": Export(study_tables.audit, rights.OWNERS),
    "upload-report": Export(study_tables.upload_report, rights.UPLOADERS),
    "cohort": Export(archives.cohort_archive, is_archive=True),
    "report": Export(archives.manuscript, is_archive=True),
}


def export(*, query: Query, name: str, file_type: str) -> Iterator[bytes]:
    if name not in EXPORTS:
        raise Refusal(f"There is no table {name[:100]!r}. Choose from {', '.join(EXPORTS)}.")
    chosen = EXPORTS[name]
    rights.require_role(query.user, query.study, chosen.roles)
    if chosen.is_archive and file_type != "zip":
        raise Refusal(f"The {name} is a .zip file.")
    stream = chosen.make(query) if chosen.is_archive else table_stream(chosen.make(query), file_type)
    record_export(query, f"{name}.{file_type}")
    return stream


def record_export(query: Query, subject: str) -> None:
    about = {key: str(value) for key in ("cohort", "run", "round", "upload") if (value := getattr(query, key))}
    audit.record(query.study, query.user, "data exported", subject, after=about)
