"""An upload's background work as it is run: intake's stages, and one for a table of withdrawals."""

from dataclasses import replace
from functools import partial

from studies.core.paging import chunks
from studies.intake import pipelines
from studies.jobs.pipeline import Pipeline, Save, Stage
from studies.models import Batch, Upload, UploadItem
from studies.privacy.withdrawal import read_ahead
from studies.privacy.withdrawal_tables import record_withdrawals


def preview(batch: Batch) -> Pipeline[Upload]:
    return with_withdrawals(pipelines.preview(batch), confirmed=False)


def apply(batch: Batch) -> Pipeline[Upload]:
    return with_withdrawals(pipelines.apply(batch), confirmed=True)


def with_withdrawals(pipeline: Pipeline[Upload], *, confirmed: bool) -> Pipeline[Upload]:
    *stages, finishing = pipeline.stages
    stage = Stage("withdrawals", "Applying withdrawals", partial(record, confirmed=confirmed), plan)
    return replace(pipeline, stages=[*stages, stage, finishing])


def plan(upload: Upload) -> list[list[int]]:
    return chunks(pipelines.ids(upload.items.filter(kind=UploadItem.Kind.WITHDRAWAL, content__isnull=False)), 20)


def record(upload: Upload, item_ids: list[int], *, confirmed: bool) -> Save:
    if confirmed:
        read_ahead(upload.study)
    return pipelines.recorded(upload, item_ids, partial(record_withdrawals, upload), confirmed)
