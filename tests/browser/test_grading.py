import pytest
from playwright.sync_api import expect

from tests import making
from tests.browser.person import LAPTOP

ROLE = ("--study", "pilot", "--role")


@pytest.mark.slow
def test_a_round_by_keyboard_survives_an_outage_and_trains_the_selector(data, installation, person):
    folder = data / "ham10000-sample"
    names = sorted(path.stem for path in (folder / "HAM10000_images").iterdir())[:6]
    installation.run("ingest", "pilot", *(path for path in folder.rglob("ISIC_*") if path.name[:12] in names))
    installation.run("borders", "pilot")
    installation.run("freeze", "pilot", "all", "--splits", 2)
    server = installation.serve()
    owner = person("owner", *ROLE, "owner")
    a, b, judge = (person(name, *ROLE, "grader") for name in ("a", "b", "judge"))
    owner.page.goto("/studies/pilot/")
    owner.start_round("Grade borders", "first", "ab", ["learned", "gac-6", "otsu"], Adjudicator="judge")
    query = "SELECT token, name FROM studies_assignment a JOIN studies_rounditem i ON i.id = item_id"
    query += " JOIN studies_border b ON b.id = candidate_id"
    method = dict(installation.sql(query))

    def keys(otsu):
        return lambda token: {"learned": "2", "gac-6": "0", "otsu": otsu}[method[token]]

    for grader in (a, b):
        grader.page.goto("/studies/pilot/")
        grader.tab_to("Start first")
    first = a.shown_token()
    a.look("workbench", tablet=True)
    with_lines = a.page.locator("#photo").screenshot()
    a.page.keyboard.down("h")
    assert a.page.locator("#photo").screenshot() != with_lines
    a.page.keyboard.up("h")
    a.page.keyboard.press("w")
    a.sees("All answers are saved")
    second = a.shown_token()
    a.page.reload()
    assert a.shown_token() == second != first
    a.page.keyboard.press("z")
    assert a.shown_token() == first
    assert a.answer_all(keys("1")) == 18

    b.shown_token()
    installation.kill(server)
    for _ in range(2):
        b.page.keyboard.press(keys("2")(b.shown_token()))
    b.sees("2 answers are not saved yet. The server cannot be reached.")
    installation.serve()
    assert b.answer_all(keys("2")) == 16

    judge.page.goto("/studies/pilot/")
    judge.tab_to("Start first")
    assert judge.answer_all(lambda token: "1") == 6
    outcome = {
        (row["method"], row["grade"], row["adjudicator"])
        for row in making.parsed(installation.run("export", "pilot", "consensus"))
    }
    assert outcome == {("learned", "2", ""), ("gac-6", "0", ""), ("otsu", "1", "judge")}
    owner.start_run("Border selection", "selector", Trees=20)
    owner.sees("People's consensus grades")


@pytest.mark.slow
def test_cysts_are_marked_and_trained_on(installation, person, tmp_path):
    files = {}
    for n in range(5):
        files[f"{n}.png"], files[f"{n}_mask.png"] = map(
            making.encoded, making.lesion(n, "seborrheic keratosis", (384, 512))
        )
    installation.run("ingest", "pilot", making.write_files(tmp_path / "in", files))
    installation.run("freeze", "pilot", "all", "--splits", 2)
    installation.serve()
    owner = person("owner", *ROLE, "owner")
    owner.page.goto("/studies/pilot/")
    owner.start_round("Mark cysts", "marks", ["owner"], People_per_item=1)
    owner.click("Grading", "Start marks")
    owner.shown_token()
    owner.page.locator("#photo").click(position={"x": 500, "y": 30})
    owner.look("marking", tablet=True)
    owner.page.set_viewport_size({"width": 390, "height": 720})
    expect(owner.page.get_by_role("button", name="Unsure")).to_be_in_viewport(ratio=1)
    owner.page.set_viewport_size(LAPTOP)
    count = owner.answer_all(lambda token, keys=iter("smsmcu" * 50): next(keys))  # noqa: B008
    marks = making.parsed(installation.run("export", "pilot", "marks"))
    assert len(marks) == count + 1 and [row["mark"] for row in marks if row["added"] == "1"] == ["starry"]
    owner.start_run("Starry milia-like cysts", "trained")
    owner.sees("Wald chi-square")
    owner.look("run-milia-trained")
    owner.click("Images")
    owner.page.locator(".gallery a").first.click()
    assert owner.page.locator(".solid.cysts circle").count() > 0
