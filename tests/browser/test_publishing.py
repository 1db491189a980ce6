import zipfile

from tests import making


def test_from_a_cohort_to_its_release_and_who_saw_it(installation, person, tmp_path):
    licenses = [[f"photo{n}", "CC BY 4.0", "North Clinic"] for n in range(8)]
    files = making.study_files(8) | {"licenses.csv": making.table(["image", "license", "attribution"], *licenses)}
    installation.run("ingest", "pilot", making.write_files(tmp_path / "in", files))
    installation.run("freeze", "pilot", "main", "--positive", "melanoma", "--negative", "nevus", "--splits", "2")
    installation.run("user", "guest", "--study", "pilot", "--role", "analyst")
    installation.serve()
    owner = person("owner", "--study", "pilot", "--role", "owner")
    page = owner.page
    page.goto("/studies/pilot/cohorts/main/")
    owner.click("Publish")
    owner.sees("0 of 8 images may be published")
    owner.look("release", phone=True)
    owner.click("Look at them")
    page.locator(".sheet img").first.click()
    owner.look("contact-sheet", phone=True)
    owner.click("Hold back the picked, and clear the others")
    for _ in ("North", "South"):
        page.locator("input[name=sure]").first.check()
        owner.click("Record")
    owner.sees("7 of 8 images may be published")
    with page.expect_download() as download:
        owner.click("Download the release")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sum(name.startswith("images/") for name in archive.namelist()) == 7
        assert "CC BY 4.0, North Clinic: 7" in archive.read("LICENSES.md").decode()

    owner.click("Images")
    page.locator("a.patient").first.click()
    owner.click("Who has seen this patient?")
    owner.sees("photo")
    owner.look("access-log", phone=True)
    owner.click("People", "Remove role…")
    owner.look("remove-role")
