"""Five million feature values over HTTP, on both databases, while a grader works."""

import re
import threading
import time
import uuid
from pathlib import Path
from typing import Any

import requests

from benchmarks.measuring import CLASSES, inflate, install, large_study, table
from tests.servers import Postgres


def peak_megabytes(process: Any) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def keep_grading(api: Any, stop: threading.Event, waits: list[float]) -> None:
    while not stop.is_set():
        for item in api("rounds/long/queue/")["items"]:
            start = time.perf_counter()
            api(f"assignments/{item['token']}/answers/", {"answers": {"grade": "1"}, "request_id": uuid.uuid4().hex})
            waits.append(time.perf_counter() - start)
            if stop.wait(0.5):
                return


def exports(site: Any, data: Path, database: str) -> list[list[str]]:
    large_study(site, data)
    site.run("freeze", "big", "all", *CLASSES)
    inflate(site, "results")
    inflate(site, "grading_round", 25_000)
    server = site.serve()
    analyst = site.api("analyst", "big")
    grader = site.api("grader", "big")
    rows = []

    def download(file_type: str, filters: str = "") -> int:
        url = f"{analyst.url}exports/features.{file_type}?run=wide{filters}"
        headers = {"Authorization": f"Token {analyst.token}"}
        with requests.get(url, headers=headers, stream=True, timeout=60) as response:
            response.raise_for_status()
            return sum(part.count(b"\n") for part in response.iter_content(2**20))

    for file_type in ("csv", "parquet"):
        download(file_type, "&split=1")
        stop = threading.Event()
        waits = list[float]()
        small = peak_megabytes(server)
        grading = threading.Thread(target=keep_grading, args=(grader, stop, waits))
        grading.start()
        start = time.perf_counter()
        lines = download(file_type)
        seconds = time.perf_counter() - start
        stop.set()
        grading.join()
        assert file_type != "csv" or lines == 5_400_001
        memory = f"{small:.0f} MB, {peak_megabytes(server):.0f} MB"
        rows.append(
            [f"{database}, {file_type}", f"{seconds:.1f} s", memory, f"{len(waits)}, the slowest in {max(waits):.2f} s"]
        )
    return rows


def measure(data: Path, scratch: Path) -> str:
    with install(scratch / "laptop") as site:
        rows = exports(site, data, "SQLite")
    with Postgres(durable=True) as postgres, install(scratch / "server", postgres.url) as site:
        rows += exports(site, data, "PostgreSQL")
    return table(
        [
            "5.4 million values",
            "Time (target 30 s)",
            "Server's peak memory after 1/18, after all",
            "Grades saved meanwhile",
        ],
        rows,
    )
