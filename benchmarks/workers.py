"""One Celery worker against two, on PostgreSQL and Redis."""

from pathlib import Path

from benchmarks.measuring import CLASSES, cost, figures, inflate, install, paper_cohort
from tests.servers import Postgres, Redis, wait_until


def measure(data: Path, scratch: Path) -> str:
    with Postgres(durable=True) as postgres, Redis() as redis, install(scratch / "home", postgres.url) as site:
        paper_cohort(site, data)
        inflate(site, "copies", 3)
        site.run("freeze", "isic", "threefold", *CLASSES)
        site.env["CELERY_BROKER_URL"] = redis.url
        seconds = []
        for count in (1, 2):
            site.start("worker", "--processes", 1)
            wait_until(lambda count=count: len(site.sql("SELECT 1 FROM studies_worker")) == count)
            seconds.append(cost(site, "experiment", "isic", "threefold", "color").seconds)
        assert len(site.sql("SELECT DISTINCT digest FROM studies_run")) == 1
    return figures(
        ("A `color` run on 678 images: one worker, two workers", f"{seconds[0]:.1f} s, {seconds[1]:.1f} s", ""),
        ("Ratio", f"{seconds[0] / seconds[1]:.2f}", "1.7 or more"),
    )
