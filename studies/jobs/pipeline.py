"""What a kind of background work consists of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from django.utils.module_loading import import_string

from studies.core.paging import chunks
from studies.models import Batch

Save: TypeAlias = Callable[[], object]


def once(_: Any) -> list[None]:
    return [None]


@dataclass(frozen=True)
class Stage:
    """`plan(subject)` lists one JSON payload per job, and `work(subject, payload)` does one job.

    `work` runs outside any transaction and may run twice, so it writes no rows. It returns a function
    that does, which is called once, in a short transaction. Either may return bytes, for later stages' `outputs`.
    """

    title: str
    work: Callable[[Any, Any], Save | bytes | None]
    plan: Callable[[Any], Iterable[Any]] = once


@dataclass(frozen=True)
class Pipeline:
    subject: Any
    stages: Sequence[Stage]
    priority: int = 3  # 0 for what a person is waiting on, 6 for what nobody is


# Loaded by name when needed, so that a worker imports only the libraries of the work at hand.
PIPELINES: dict[str, str] = {
    Batch.Kind.PREVIEW: "studies.intake.pipelines.preview",
    Batch.Kind.APPLY: "studies.intake.pipelines.apply",
    Batch.Kind.DUPLICATES: "studies.images.duplicates.pipeline",
    Batch.Kind.BORDERS: "studies.images.candidates.pipeline",
    Batch.Kind.ROUND: "studies.grading.cyst_rounds.pipeline",
    Batch.Kind.RUN: "studies.runs.lifecycle.pipeline",
    Batch.Kind.VERIFY: "studies.privacy.verification.pipeline",
    Batch.Kind.REPAIR: "studies.privacy.verification.pipeline",
}


def pipeline_of(batch: Batch) -> Pipeline:
    return import_string(PIPELINES[batch.kind])(batch)


def outputs(batch: Batch, stages_back: int = 1) -> Iterator[bytes]:
    """What an earlier stage's jobs returned, in the order planned, a few at a time."""
    jobs = batch.jobs.filter(stage=batch.stage - stages_back).order_by("number")
    for ids in chunks(jobs.values_list("pk", flat=True), 8):
        yield from [bytes(output or b"") for output in jobs.filter(pk__in=ids).values_list("output", flat=True)]
