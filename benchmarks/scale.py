"""Many distinct small images, from a folder to a frozen cohort, on SQLite."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np

from analysis.arrays import Rgb
from benchmarks.measuring import CLASSES, cost, install, table

SIZES = (10_000, 100_000)
ROWS = 96
COLUMNS = 128


def small_lesion(random: np.random.Generator) -> Rgb:
    def blotches(cells: int, planes: int = 1) -> Rgb:
        return np.atleast_3d(cv2.resize(random.random((cells, cells, planes), np.float32), (COLUMNS, ROWS)))

    y, x = np.ogrid[-1 : 1 : ROWS * 1j, -1 : 1 : COLUMNS * 1j]
    reach = np.hypot(y / random.uniform(0.4, 0.8), x / random.uniform(0.3, 0.7))[..., None] + 0.6 * blotches(6)
    shade = np.clip((1.3 - reach) * 6, 0, 1) * (0.25 + 0.3 * blotches(20) + 0.2 * blotches(8, 3))
    return ((1 - shade) * random.uniform((140, 160, 205), (175, 190, 245))).astype(np.uint8)


def write_folder(folder: Path, count: int) -> None:
    """Two images to a patient."""
    folder.mkdir()
    random = np.random.default_rng(count)
    lines = ["image,patient,age,dx"]
    for number in range(count):
        cv2.imwrite(str(folder / f"photo{number}.jpg"), small_lesion(random))
        lines.append(f"photo{number},p{number // 2},{20 + number // 2 % 60},{'nevus' if number % 3 else 'melanoma'}")
    (folder / "table.csv").write_text("\n".join(lines))


@contextmanager
def watching_locks(database: Path) -> Iterator[list[float]]:
    """Yields the seconds that each try of another writer had to wait."""
    waits = [0.0]
    done = threading.Event()

    def keep_trying() -> None:
        with closing(sqlite3.connect(database, timeout=0, isolation_level=None)) as connection:
            since = time.monotonic()
            while not done.wait(0.02):
                try:
                    connection.executescript("BEGIN IMMEDIATE; ROLLBACK")
                except sqlite3.OperationalError:
                    continue
                waits.append(time.monotonic() - since)
                since = time.monotonic()

    watcher = threading.Thread(target=keep_trying)
    watcher.start()
    try:
        yield waits
    finally:
        done.set()
        watcher.join()


def measure(data: Path, scratch: Path) -> str:
    rows = []
    per_image = []
    for count in SIZES:
        write_folder(folder := scratch / f"photos-{count}", count)
        site = install(scratch / f"home-{count}")
        site.run("migrate")
        with watching_locks(site.home / "dermastudy.sqlite3") as waits:
            steps = [
                cost(site, "ingest", "many", folder),
                cost(site, "freeze", "many", "all", *CLASSES, "--borders=auto"),
            ]
        assert site.sql("SELECT count(*) FROM studies_cohortmember") == [(count,)]
        per_image.append(sum(step.seconds for step in steps) / count)
        costs = (f"{step.seconds:,.0f} s, {step.megabytes:.0f} MB" for step in steps)
        rows.append([f"{count:,}", *costs, f"{per_image[-1] / per_image[0]:.2f}", f"{max(waits):.1f} s"])
    header = ["Images", "`ingest`", "`freeze`", "Time per image", "Longest write lock"]
    return table(header, [*rows, ["Target", "600 MB", "600 MB", "1.3", "2 s"]])
