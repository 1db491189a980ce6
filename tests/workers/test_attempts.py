import pytest
from django.utils import timezone

from studies.core.actors import COMMAND_LINE
from studies.jobs import attempts, batches
from studies.models import Job, Metric
from studies.runs import lifecycle
from tests import making


@pytest.fixture
def run(db):
    return lifecycle.start_run(user=COMMAND_LINE, cohort=making.freeze(making.filled_study(6)), method="milia")


def test_a_job_is_claimed_once_and_a_late_result_is_dropped(run):
    pk, saved = run.batch.jobs.get().pk, []
    slow = attempts.claim(pk, "slow")
    assert attempts.claim(pk, "second") is None
    Job.objects.filter(pk=pk).update(lease_until=timezone.now().replace(year=2000))
    attempts.recover_lost()
    fresh = attempts.claim(pk, "fresh")
    attempts.finish(slow, lambda: saved.append("slow"))
    attempts.fail(slow, "too late")
    assert saved == [] and attempts.held(fresh).exists()


def test_a_cancelled_run_stores_nothing_and_a_retry_goes_on(run):
    job = attempts.claim(run.batch.jobs.get().pk, "worker")
    result = attempts.compute(job)
    batches.cancel(user=COMMAND_LINE, batch=run.batch)
    batches.retry(user=COMMAND_LINE, batch=run.batch)
    attempts.finish(job, result)
    assert not run.results.exclude(candidates=None).exists()
    assert making.finished(run, run.batch).digest and Metric.objects.count() == 3


def test_a_save_that_fails_leaves_no_half_result(run):
    job = attempts.claim(run.batch.jobs.get().pk, "worker")
    with pytest.raises(ZeroDivisionError):
        attempts.finish(job, lambda: (run.results.update(excluded="half"), 1 / 0))
    assert attempts.held(job).exists() and not run.results.exclude(excluded="").exists()
