"""From a key press to the next border or case on screen, in Chromium."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.measuring import figures, inflate, install, large_study
from tests.browser.person import BROWSER_FLAGS, Person

PRESSES = 300
PAUSE_MS = 150
# The clock stops after the first frame that holds the next item.
STOPWATCH = """() => {
    window.waits ??= [];
    addEventListener("keydown", (event) => {
        const before = photo.dataset.token;
        const check = () => photo.dataset.token && photo.dataset.token !== before
            ? setTimeout(() => waits.push(performance.now() - event.timeStamp))
            : requestAnimationFrame(check);
        requestAnimationFrame(check);
    }, { capture: true, once: true });
}"""


def timed(site: Any, reader: Person, name: str, keys: Callable[[int], Sequence[str]]) -> str:
    """The last of an item's keys is the one that is timed."""
    reader.page.goto(f"/studies/big/rounds/{name}/grade/")
    for press in range(PRESSES):
        reader.shown_token()
        for key in keys(press)[:-1]:
            reader.page.keyboard.press(key)
        reader.page.evaluate(STOPWATCH)
        reader.page.keyboard.press(keys(press)[-1])
        reader.page.wait_for_timeout(PAUSE_MS)
    reader.sees("All answers are saved")
    waits = reader.page.evaluate("waits")
    done = "SELECT count(*) FROM studies_assignment JOIN studies_round r ON r.id = round_id"
    done += f" WHERE done AND name = '{name}'"
    assert site.sql(done) == [(len(waits),)] == [(PRESSES,)]
    return f"{np.median(waits):.0f} ms, {np.percentile(waits, 95):.0f} ms"


def measure(data: Path, scratch: Path) -> str:
    with install(scratch / "home") as site, sync_playwright() as playwright:
        large_study(site, data)
        items = int(inflate(site, "grading_round", 25_000))
        site.serve()
        arms = [{"name": "alone"}, {"name": "aided", "variables": ["age", "sex"]}]
        site.api("owner", "big")("rounds/", {"name": "read", "form": "diagnosis", "graders": ["grader"], "arms": arms})
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        grader = Person(browser, site.url).join(site.run("user", "grader").strip())
        borders = timed(site, grader, "long", lambda press: ["012"[press % 3]])
        cases = timed(site, grader, "read", lambda press: ["12"[press % 2], "3", "4", "1", "Enter"])
    how = f"{PRESSES} presses {PAUSE_MS} ms apart: median, 95th percentile"
    return figures(
        (f"Key press to next border, round of {items:,}, {how}", borders, "50 ms"),
        ("To the next case, with four questions and 10,000 cases in two arms", cases, "50 ms"),
    )
