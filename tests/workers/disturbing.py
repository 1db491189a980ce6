"""What the tests that disturb real workers share."""

from tests import making
from tests.servers import wait_until

QUICK_LEASES = {"DERMASTUDY_JOB_LEASE_SECONDS": "4"}


def prepare(installation, folder, count=32):
    """A cohort, and the exports of an undisturbed run on it."""
    installation.run("ingest", "pilot", making.write_files(folder, making.study_files(count, (240, 320))))
    installation.run("freeze", "pilot", "c", "--positive", "mel", "--negative", "nv", "--splits", 8)
    installation.run(*experiment("calm"), "--processes", 1)
    return numbers(installation, "calm")


def experiment(name):
    return "experiment", "pilot", "c", "color", "--name", name


def numbers(installation, name):
    return [installation.run("export", "pilot", table, "--run", name) for table in ("metrics", "features")]


def jobs(installation, name, condition="1 = 1"):
    query = "SELECT j.id FROM studies_job j JOIN studies_run r ON r.batch_id = j.batch_id"
    return [pk for (pk,) in installation.sql(f"{query} WHERE r.name = '{name}' AND {condition}")]


def wait_for_mid_run(installation, name):
    wait_until(lambda: jobs(installation, name, "j.state = 'running' AND j.stage = 1"), what="a job to be under way")
