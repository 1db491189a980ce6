"""Readers with and without a model, a patient who withdraws, and a release of the rest."""

import zipfile

import pytest

from tests import making
from tests.browser.person import PHONE
from tests.browser.samples import photos, sheet, site_rows

pytestmark = pytest.mark.slow
CLASSES = ("--positive", "melanoma", "--negative", "nevus")
CASES = 8
TRUTHS = """SELECT token, arm, diagnosis, image.id FROM studies_assignment
JOIN studies_rounditem item ON item.id = item_id JOIN studies_image image ON image.id = image_id"""


def with_a_validated_model(installation, data, folder):
    for site, source, per_class in (("Brisbane", "rosendahl", 5), ("Vienna", "vienna_dias", CASES // 2)):
        rows = [row | {"site": site} for row in site_rows(data, source, per_class)]
        making.write_files(folder, photos(data, rows) | {f"{site}.csv": sheet(rows)})
    installation.run("ingest", "pilot", folder)
    installation.run("freeze", "pilot", "earlier", *CLASSES, "--where", "site = Brisbane", "--splits", 1)
    installation.run("freeze", "pilot", "cases", *CLASSES, "--where", "site = Vienna", "--test-only")
    installation.run("train", "pilot", "earlier", "measurements", "--name", "abcd")
    installation.run("validate", "pilot", "cases", "abcd", "--name", "model")


def read(reader, number, truths):
    """Diagnosis, confidence, malignancy and management, by keys. The model's help removes the slips."""
    reader.click("Grading", "Start reading-1")
    while token := reader.shown_token():
        arm, diagnosis, image = truths[token]
        assert ("Model's score" in reader.page.locator("main").inner_text()) == (arm == "aided")
        is_slip = arm == "unaided" and image % (3 + number) == 0
        if arm == "aided" and number == 0 and not hasattr(reader, "looked"):
            reader.looked = reader.look("3-reading")
        for key in (
            ("1", "4", "6", "3", "Enter") if ("Melanoma" in diagnosis) != is_slip else ("2", "4", "2", "1", "Enter")
        ):
            reader.page.keyboard.press(key)
    reader.sees("All answers are saved")


def publish(owner, count):
    owner.click("Cohorts", "cases", "Publish")
    owner.sees(f"0 of {count} images may be published")
    owner.look("3-publish")
    owner.click("Look at them")
    owner.page.locator(".sheet img").first.click()
    owner.look("3-contact-sheet")
    owner.click("Hold back the picked, and clear the others")
    owner.page.locator("input[name=sure]").check()
    owner.click("Record")
    owner.sees(f"{count - 1} of {count} images may be published")
    with zipfile.ZipFile(owner.download("Download the release")) as archive:
        assert sum(name.startswith("images/") for name in archive.namelist()) == count - 1
        assert f"Medical University of Vienna: {count - 1}" in archive.read("LICENSES.md").decode()


def withdraw(clinic, patient, name):
    clinic.click("Uploads", "A patient has withdrawn consent")
    clinic.fill(Patient_id=patient)
    clinic.click("Find the patient")
    clinic.look(name)
    clinic.page.locator("#confirm").fill("erase")
    clinic.click("Erase for good")
    clinic.sees("Erased 1 image")


def test_from_readers_with_and_without_a_model_to_a_release(data, installation, person, tmp_path):
    with_a_validated_model(installation, data, tmp_path / "in")
    installation.serve()
    owner = person("lead", "--study", "pilot", "--role", "owner")
    owner.page.goto("/studies/pilot/")
    readers = [owner.invite(person(), "Grader", name) for name in "ab"]
    clinic = owner.invite(person(), "Contributor", "vienna", "Vienna")
    assert readers[0].tabs() == ["Grading"]
    owner.click("Runs", "model", "Use in a reader study")
    owner.look("3-round-new")
    owner.click("Start round")
    owner.look("3-round-started")
    truths = {token: rest for token, *rest in installation.sql(TRUTHS)}
    assert len(truths) == 2 * 2 * CASES
    readers[0].click("Grading")
    readers[0].look("3-work")
    readers[1].page.set_viewport_size(PHONE)
    for number, reader in enumerate(readers):
        read(reader, number, truths)
    readers[-1].look("3-done")
    owner.click("Overview", "See how they did")
    owner.sees("arm “aided” minus run model")
    owner.look("3-round")
    assert "data/mrmc.csv" in owner.read_report("3-report", tmp_path)

    withdraw(clinic, "vie000", "3-withdraw")
    owner.page.reload()
    assert len(making.parsed(owner.download("answers").read_text())) == 2 * 2 * (CASES - 1)
    publish(owner, CASES - 1)
    [(released,)] = installation.sql(
        "SELECT min(source_id) FROM studies_releasedimage released JOIN studies_image image USING (code)"
        " JOIN studies_patientid ON record_id = patient_id"
    )
    withdraw(clinic, released, "3-withdraw-released")
    owner.click("Overview")
    owner.look("3-overview")
    owner.click("See which")
    owner.sees("Ask each archive that holds the release to remove these photos")
    owner.look("3-take-down")
    owner.page.locator("input[name=notice]").check()
    owner.click("They have been taken down")
    owner.sees("Notices marked as done: 1")
    owner.page.locator("a[href$='-1/']:visible").click()
    owner.sees("Erased on withdrawn consent")
    owner.look("3-release-record")
    owner.click("Images")
    owner.page.locator("a.patient").first.click()
    owner.click("Who has seen this patient?")
    owner.sees("thumbnail")
    owner.look("3-access-log")
    owner.click("People", "Set last day")
    owner.look("3-last-day")
