"""A filtered gallery and a count of rules, in a study with 40 variables, on both databases."""

import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import requests

from benchmarks.measuring import inflate, install, table
from tests.servers import Postgres

IMAGES = 100_000
RULES = {
    "2 rules on the image": ["age >= 50", "variable_29 in first choice, third choice"],
    "4 rules, on lesion and patient too": [
        "variable_28 > 0.3",
        "age >= 50",
        "variable_31 != first choice",
        "variable_36 < 0.8",
    ],
}
PAGES = {
    **{f"Gallery, {name}": f"images/?{urlencode({'where': rules}, True)}" for name, rules in RULES.items()},
    **{f"Count, {name}": f"new-cohort/counts/?{urlencode({'where': rules}, True)}" for name, rules in RULES.items()},
    "Overview, with completeness (no target)": "",
}
REQUESTS = 5


def timed(data: Path, home: Path, server: str | None) -> list[str]:
    urls = [f"/studies/big/{page}" for page in PAGES.values()]
    cells = []
    with install(home, server) as site:
        site.run("ingest", "big", min((data / "isic-cli-download").glob("*.jpg")))
        site.run("user", "owner", "--study", "big", "--role", "owner")
        inflate(site, "variables", IMAGES)
        session, *queries = inflate(site, "queries", "owner", *urls).split()
        site.sql("UPDATE studies_job SET state = 'cancelled'")
        site.serve()
        for url, count in zip(urls, queries, strict=True):
            seconds = []
            for _ in range(REQUESTS):
                start = time.perf_counter()
                requests.get(site.url + url, cookies={"sessionid": session}, timeout=60).raise_for_status()
                seconds.append(time.perf_counter() - start)
            cells.append(f"{np.median(seconds) * 1000:,.0f} ms, {count} queries")
    return cells


def measure(data: Path, scratch: Path) -> str:
    with Postgres(durable=True) as postgres:
        columns = timed(data, scratch / "server", postgres.url), timed(data, scratch / "laptop", None)
    rows = [list(row) for row in zip(PAGES, *columns, strict=True)]
    return table([f"Median at {IMAGES:,} images (target 300 ms)", "PostgreSQL", "SQLite"], rows)
