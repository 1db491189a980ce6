"""List pages and API pages of a large study on PostgreSQL."""

import time
from pathlib import Path

import numpy as np
import requests

from benchmarks.measuring import CLASSES, inflate, install, large_study, table
from tests.servers import Postgres

PAGES = (
    "",
    "images/",
    "images/?page=150",
    "images/?diagnosis=melanoma&sex=male",
    "images/?search=0025",
    "borders/",
    "cohorts/",
    "runs/",
    "jobs/",
    "grading/",
    "audit/?page=100",
)
API_PAGES = (
    "images/",
    "images/?cursor=9000",
    "borders/",
    "borders/?cursor=140000",
    "runs/",
    "runs/wide/features/?split=1&page_size=20",
)
REQUESTS = 40


def measure(data: Path, scratch: Path) -> str:
    urls = [f"/studies/big/{page}" for page in PAGES] + [f"/api/studies/big/{page}" for page in API_PAGES]
    with Postgres(durable=True) as postgres, install(scratch / "home", postgres.url) as site:
        large_study(site, data)
        assert site.sql("SELECT count(DISTINCT image_id), count(*) FROM studies_border") == [(10_000, 150_000)]
        site.run("freeze", "big", "all", *CLASSES)
        inflate(site, "results")
        inflate(site, "grading_round", 25_000)
        session, *queries = inflate(site, "queries", "owner", *urls).split()
        site.serve()
        rows = []
        for url, count in zip(urls, queries, strict=True):
            seconds = []
            for _ in range(REQUESTS + 1):
                start = time.perf_counter()
                assert (
                    requests.get(
                        site.url + url, cookies={"sessionid": session}, allow_redirects=False, timeout=60
                    ).status_code
                    == 200
                )
                seconds.append(time.perf_counter() - start)
            rows.append(
                [f"`{url.replace('/studies/big', '/…')}`", f"{np.percentile(seconds[1:], 95) * 1000:.0f} ms", count]
            )
    return table(["Page", "95th percentile (target 200 ms)", "Queries"], rows)
