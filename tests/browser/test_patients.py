import pytest

from tests import making

pytestmark = pytest.mark.slow

ROWS = [
    ["image", "site", "patient", "lesion", "sex", "age", "smoker", "dx", "license", "publication_consent"],
    ["photo1", "North", "001", "1", "f", 30, "yes", "nevus", "CC0", "yes"],
    ["photo2", "South", "001", "1", "m", 80, "no", "melanoma", "CC0", "yes"],
    ["photo3", "North", "0O2", "1", "f", 50, "no", "nevus", "CC0", "yes"],
    ["photo4", "North", "003", "1", "m", 60, "no", "melanoma", "CC0", "yes"],
]


def test_ids_are_corrected_sites_merged_and_a_refusal_followed_up(installation, person, tmp_path):
    photos = making.write_files(tmp_path / "in", {f"photo{n}.png": making.photo(n) for n in range(1, 5)})
    installation.run("ingest", "pilot", photos)
    installation.run("variable", "pilot", "smoker", "--type", "yes-no", "--of", "patient")
    installation.run("ingest", "pilot", making.write_files(tmp_path / "rows", {"t.csv": making.table(*ROWS)}))
    installation.run(
        "freeze", "pilot", "main", "--positive", "melanoma", "--negative", "nevus", "--test-only", "--borders", "none"
    )
    installation.serve()
    owner = person("owner", "--study", "pilot", "--role", "owner")
    codes = dict(installation.sql("SELECT source_name, code FROM studies_image"))

    def open_image(name):
        owner.page.goto(f"/studies/pilot/images/{codes[name]}/")

    open_image("photo3")
    owner.click("Edit details")
    owner.fill(Patient_id="002")
    owner.click("Save details")
    owner.sees("Was only the id wrong")
    owner.look("patient-question")
    owner.page.get_by_label("Only the id was wrong").check()
    owner.click("Save details", "Correct its patient's id…")
    owner.fill(The_right_id="003")
    owner.click("Rename")
    owner.sees("They differ in sex: female and male")
    owner.look("rename")
    owner.fill(The_right_id="004")
    owner.click("Rename")
    owner.sees("The patient 002 is now named 004")

    owner.page.route(f"**/{codes['photo4']}/full-size", lambda route: route.abort())
    owner.page.goto("/studies/pilot/cohorts/main/release/photos/")
    owner.sees(f"{codes['photo4']} did not load")
    owner.click("Hold back the picked, and clear the others")
    owner.sees("3 of 4 images may be published")
    owner.download("Download the release")

    open_image("photo1")
    owner.click("Consent to publication…")
    owner.page.get_by_label("Refuses publication").check()
    owner.click("Save the answer")
    owner.sees("They are two people")
    owner.look("patient-namesake")
    owner.click("Change…")
    owner.look("consent")
    owner.click("Overview", "See which")
    owner.sees("The patient refuses publication")
    owner.look("releases")

    [(north,)] = installation.sql("SELECT id FROM studies_site WHERE name = 'North'")
    owner.page.goto(f"/studies/pilot/sites/{north}/merge/")
    owner.fill(To_the_site="South")
    owner.click("Merge the sites")
    owner.look("merge-questions")
    owner.page.get_by_label("Two patients").check()
    owner.click("Merge the sites")
    owner.sees("The patient 001 of North now has the id North-001")
