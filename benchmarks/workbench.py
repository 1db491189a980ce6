"""From a key press to the next border on screen, in Chromium."""

import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.measuring import figures, inflate, install, large_study
from tests.browser.person import BROWSER_FLAGS, Person

PRESSES, PAUSE_MS = 300, 150
# The clock stops after the first frame that holds the next item.
STOPWATCH = """() => {
    window.waits = [];
    addEventListener("keydown", (event) => {
        const before = photo.dataset.token;
        const check = () => photo.dataset.token && photo.dataset.token !== before
            ? setTimeout(() => waits.push(performance.now() - event.timeStamp))
            : requestAnimationFrame(check);
        requestAnimationFrame(check);
    }, true);
}"""


def measure(data: Path, scratch: Path) -> str:
    with install(scratch / "home") as site, sync_playwright() as playwright:
        large_study(site, data)
        items = int(inflate(site, "grading_round", 25_000))
        site.serve()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        grader = Person(browser, site.url).join(site.run("user", "grader").strip())
        grader.page.goto("/studies/big/rounds/long/grade/")
        grader.page.evaluate(STOPWATCH)
        for press in range(PRESSES):
            grader.shown_token()
            grader.page.keyboard.press("012"[press % 3])
            grader.page.wait_for_timeout(PAUSE_MS)
        grader.sees("All answers are saved")
        waits = grader.page.evaluate("waits")
        assert site.sql("SELECT count(*) FROM studies_grade") == [(len(waits),)] == [(PRESSES,)]
    name = (
        f"Key press to next border, {PRESSES} presses {PAUSE_MS} ms apart, round of {items:,}: median, 95th percentile"
    )
    return figures((name, f"{np.median(waits):.0f} ms, {np.percentile(waits, 95):.0f} ms", "100 ms"))
