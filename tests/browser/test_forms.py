"""What only a browser shows of forms: double clicks, pages that update themselves, and the cache."""

import pytest
from playwright.sync_api import expect

from tests import making
from tests.world import TRIANGLE

pytestmark = pytest.mark.slow

OWNER = ("--study", "pilot", "--role", "owner")


@pytest.fixture
def site(installation, tmp_path):
    installation.run("ingest", "pilot", making.write_files(tmp_path / "in", making.study_files(6)))
    return installation


def test_a_slow_double_click_signs_off_one_border(site, person):
    site.serve()
    site.run("user", "drawer", *OWNER)
    draw = site.api("drawer", "pilot")
    for image in draw("images/")["results"][:3]:
        draw(f"drawings/{image['code']}/lesion/", {"base": image["border"], "outlines": TRIANGLE})
    owner = person("owner", *OWNER)
    owner.page.goto("/studies/pilot/sign-off/")
    button = owner.page.get_by_role("button", name="Sign off")
    button.click(trial=True)
    box = button.bounding_box()
    owner.page.mouse.click(box["x"] + 9, box["y"] + 9)
    owner.sees("2 left to check")
    owner.page.mouse.click(box["x"] + 9, box["y"] + 9)
    button.click(trial=True)  # waits until the form is awake
    assert site.sql("SELECT count(*) FROM studies_signoff") == [(1,)]
    owner.click("Sign off")
    owner.sees("1 left to check")


def test_a_watched_run_keeps_the_notes_and_never_shows_the_login_inside(site, person):
    site.run("freeze", "pilot", "c", "--positive", "mel", "--negative", "nv", "--splits", 2)
    site.serve()
    owner, api = person("owner", *OWNER), site.api("owner", "pilot")

    def hold(name):
        """A run that waits, as if a worker had its job."""
        api("runs/", {"cohort": "c", "method": "faulty", "name": name, "parameters": {"fault": "hang"}})
        owner.page.goto(f"/studies/pilot/runs/{name}/")

    hold("first")
    owner.fill(Notes="Half a thought")
    api("runs/first/cancel/", {})
    expect(owner.page.locator("h1")).to_contain_text("Cancelled")
    owner.click("Save notes")
    owner.sees("The notes are saved")
    assert api("runs/first/")["notes"] == "Half a thought"
    hold("second")
    owner.page.context.clear_cookies()
    expect(owner.page).to_have_url(f"{site.url}/login/?next=/studies/pilot/runs/second/")
