import pytest

from tests import making

pytestmark = pytest.mark.slow


def test_two_clinics_each_have_a_patient_001_and_the_owner_freezes_across_both(installation, person):
    installation.serve()
    owner = person("lead", "--admin")
    owner.click("New study")
    owner.fill(Title="Two clinics", Short_name="two")
    owner.click("Create study", "Manage")
    clinics = {}
    for site in ("Graz", "Lyon"):
        owner.fill(Site_name=site)
        owner.click("Add site")
        owner.fill(Site=site)
        owner.click("Give role")
        clinics[site] = person().join(owner.page.locator(".secret").inner_text(), site.lower())
    for offset, clinic in zip((0, 10), clinics.values(), strict=True):
        files = {f"IMG{n}.png": making.photo(offset + n) for n in range(4)} | {
            f"IMG{n}_mask.png": making.mask(offset + n) for n in range(4)
        }
        sheet = making.table(
            ["image", "patient", "dx"], *([f"IMG{n}", f"00{n + 1}", ("mel", "nv")[n % 2]] for n in range(4))
        )
        clinic.upload({"photos.zip": making.zipped(files), "sheet.csv": sheet})
        clinic.confirm()
    pages = {}
    for site, clinic in clinics.items():
        clinic.click("Images")
        assert (
            clinic.page.locator(".gallery li").count() == clinic.page.locator(".gallery li", has_text=site).count() == 4
        )
        clinic.fill(Name_or_code="001")
        clinic.click("Filter")
        clinic.page.locator(".gallery img").click()
        clinic.sees("(001)")
        pages[site] = clinic.page.url
    assert clinics["Graz"].page.goto(pages["Lyon"]).status == 404
    owner.click("Cohorts", "New cohort")
    owner.fill(Name="both")
    owner.click("Freeze cohort")
    assert owner.page.locator("section", has_text="The cohort by site").locator("tfoot td").all_inner_texts() == [
        "4",
        "4",
        "8",
    ]
