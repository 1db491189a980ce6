"""A sheet with mistakes put right, and the upload form off its happy path."""

import pytest

from tests import making

pytestmark = pytest.mark.slow

HEADER = ["Foto", "patient", "diagnosis", "age", "sex"]
DROP_SLOW_FOLDER = """(count) => {
    const file = (n) => ({
        isFile: true,
        fullPath: `/notes/${n}.docx`,
        file: (done) => setTimeout(() => done(new File(["x"], `${n}.docx`)), 20),
    });
    let next = 0;
    const readEntries = (done) => setTimeout(() => done([...Array(next < count ? 10 : 0)].map(() => file(next++))), 50);
    const folder = { name: "notes", createReader: () => ({ readEntries }) };
    const dataTransfer = { items: [{ kind: "file", webkitGetAsEntry: () => folder }] };
    document.dispatchEvent(Object.assign(new Event("drop"), { dataTransfer }));
}"""


def new_study(installation, person):
    installation.serve()
    owner = person("lead", "--admin")
    owner.click("New study")
    owner.fill(Title="Mending", Short_name="mend")
    owner.click("Create study")
    return owner


def details(installation):
    rows = making.parsed(installation.run("export", "mend", "images"))
    return sorted((row["source_name"], row["diagnosis"], row["age"], row["sex"], bool(row["patient"])) for row in rows)


def test_five_kinds_of_mistake_are_mended_in_two_uploads_and_one_is_undone(installation, person):
    owner = new_study(installation, person)
    rows = [
        ["IMG1", "p1", "Melanom", 41, "weibl."],  # the clinic's own words
        ["IMG2", "1.23457E+11", "nevus", 420, "m"],  # an id that Excel rounded, and an impossible age
        ["IMG33", "p3", "nevus", 43, "f"],  # a mistyped name
        ["IMG4", "p4", "nevus", 44, "f"],  # a wrong diagnosis, which nothing shows
    ]
    files = {f"IMG{n}.png": making.photo(n) for n in range(1, 5)}
    masks = {f"Mask of IMG{n}.png": making.encoded(~making.lesion(n)[1]) for n in range(1, 5)}
    owner.upload(files | masks | {"sheet.csv": making.table(HEADER, *rows)})
    owner.sees("rounded this id")
    owner.sees("'420' is not between 0 and 120")
    owner.look("upload-mistakes")
    owner.fill(Melanom="Melanoma", **{"weibl.": "female"})
    owner.click("Preview again")
    owner.sees("diagnosis: Melanoma; patient: p1; sex: female")
    owner.confirm()
    after_first = details(installation)
    assert [row[1] for row in after_first] == ["Melanoma", "", "", "Nevus"]

    owner.click("Uploads", "See what waits.")
    owner.sees("img33")
    owner.click("Discard")
    rows[1:] = [["IMG2", "123456789012", "nevus", 42, "m"], ["IMG3", *rows[2][1:]], ["IMG4", "p4", "Melanom", 44, "f"]]
    owner.upload({"sheet.csv": making.table(HEADER, *rows)})
    owner.sees("This would change diagnosis: Nevus → Melanoma")
    owner.page.get_by_label("Change stored values").check()
    owner.click("Preview again")
    owner.sees("This upload changes details")
    owner.look("upload-overwriting")
    owner.confirm()
    assert details(installation) == [
        ("IMG1", "Melanoma", "41.0", "female", True),
        ("IMG2", "Nevus", "42.0", "male", True),
        ("IMG3", "Nevus", "43.0", "female", True),
        ("IMG4", "Melanoma", "44.0", "female", True),
    ]

    owner.click("Undo…")
    owner.sees("Images whose earlier details return: 3.")
    owner.look("upload-undo")
    owner.click("Undo the upload")
    owner.sees("is undone")
    assert details(installation) == after_first

    owner.click("Manage")
    owner.look("people-sites")
    owner.click("Rename")
    owner.look("site-rename")
    owner.click("Cancel", "Images")
    owner.page.locator(".gallery img").first.click()
    owner.click("Move it to another site…")
    owner.look("image-move")
    owner.click("Cancel", "It was sent by mistake…")
    owner.look("image-remove")
    owner.click("Delete the image", "Manage", "Delete this study…")
    owner.look("study-delete")


def test_the_form_lists_files_waits_for_a_folder_and_goes_on_after_a_break(installation, person, tmp_path):
    owner = new_study(installation, person)
    owner.click("Uploads")
    folder = making.write_files(tmp_path / "day1", {f"{name}.png": making.photo(n) for n, name in enumerate("abc")})
    owner.page.locator("#folder").set_input_files(folder)
    owner.page.get_by_label("Remove day1/b.png").click()
    owner.sees("2 files ready")
    owner.look("upload-chosen")
    requests = []

    def break_the_second(route):
        requests.append(route.request.url)
        if len(requests) == 2:
            route.abort()
        else:
            route.continue_()

    owner.page.route("**/files/", break_the_second)
    owner.page.evaluate(DROP_SLOW_FOLDER, 120)
    owner.page.locator("#send").click()
    owner.sees("What will happen")
    counts = dict(installation.sql("SELECT outcome, COUNT(*) FROM studies_uploaditem GROUP BY outcome"))
    assert counts == {"added": 2, "ignored": 120} and len(requests) == 4 and len(set(requests)) == 1
