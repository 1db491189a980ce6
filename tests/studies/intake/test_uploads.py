import struct

import pytest
from django.core.exceptions import PermissionDenied

from studies.core import diagnoses
from studies.core.actors import COMMAND_LINE
from studies.formats import limits
from studies.images.details import edit_image
from studies.intake import uploads
from studies.intake.report import site_table
from studies.models import Border, Image, Patient, Waiting
from tests import making
from tests.making import confirm, encoded, ingest, mask, outcomes, photo, preview, stored_files, table, zipped
from tests.studies.intake.test_tables import workbook

ROW = table(["image", "patient", "diagnosis"], ["a.jpg", "001", "mel"])
PARTS = {"a.png": photo(1), "a_mask.png": mask(1), "rows.csv": ROW}


def state(study):
    fields = ("source_name", "site__name", "patient__ids__source_id", "diagnosis", "border__area")
    return list(study.images.order_by("source_name").values_list(*fields))


def test_a_preview_changes_nothing_and_abandoning_leaves_nothing(empty_study, settings):
    upload = preview(empty_study, PARTS)
    assert {outcome for outcome, _ in outcomes(upload).values()} == {"added", "read"}
    assert not (Image.objects.exists() or Patient.objects.exists() or empty_study.sites.exists())
    uploads.abandon_upload(user=COMMAND_LINE, upload=upload)
    assert stored_files(settings) == [] and not upload.items.exists()


@pytest.mark.parametrize("order", ["012", "021", "102", "120", "201", "210"])
def test_parts_may_arrive_in_any_order(empty_study, order):
    for index in order:
        name = list(PARTS)[int(index)]
        ingest(empty_study, {name: PARTS[name]}, site="North")
    assert state(empty_study) == [("a", "North", "001", diagnoses.MELANOMA, making.lesion(1)[1].sum())]
    assert not Waiting.objects.exists()


@pytest.mark.parametrize("table_first", [True, False])
def test_a_site_column_places_images_that_come_on_another_day(empty_study, table_first):
    parts = [{"a.png": photo(1), "a_mask.png": mask(1)}, {"rows.csv": table(["image", "dataset"], ["a", "Graz"])}]
    for files in reversed(parts) if table_first else parts:
        ingest(empty_study, files)
    assert state(empty_study) == [("a", "Graz", None, "", making.lesion(1)[1].sum())]


def test_repeating_an_upload_changes_nothing(empty_study, settings):
    ingest(empty_study, PARTS)
    before = state(empty_study), stored_files(settings)
    assert {outcome for outcome, _ in outcomes(ingest(empty_study, PARTS)).values()} == {"unchanged", "read"}
    assert (state(empty_study), stored_files(settings), Border.objects.count()) == (*before, 2)
    assert len(before[1]) == 4  # the original and three renditions; the table and the mask file are gone


def test_a_changed_diagnosis_is_shown_first_and_audited(empty_study):
    ingest(empty_study, PARTS)
    fix = {"fix.csv": table(["image", "dx"], ["A", "nv"])}
    outcome, message = outcomes(ingest(empty_study, fix))["fix.csv", 2]
    assert outcome == "refused" and "Melanoma → Nevus" in message and "--overwrite" in message
    upload = preview(empty_study, fix, overwrite=True)
    assert outcomes(upload)["fix.csv", 2] == ("changed", "diagnosis: Melanoma → Nevus")
    assert Image.objects.get().diagnosis == diagnoses.MELANOMA
    confirm(upload)
    event = empty_study.audit_events.get(action="image edited")
    assert (event.before, event.after) == ({"diagnosis": diagnoses.MELANOMA}, {"diagnosis": diagnoses.NEVUS})


def test_a_change_that_the_preview_did_not_show_is_not_applied(empty_study):
    ingest(empty_study, PARTS)
    upload = preview(empty_study, {"rows.csv": ROW}, overwrite=True)
    edit_image(user=COMMAND_LINE, image=Image.objects.get(), cells={"diagnosis": "nevus"})
    assert "changed since the preview" in outcomes(confirm(upload))["rows.csv", 2][1]
    assert Image.objects.get().diagnosis == diagnoses.NEVUS


def test_a_broader_diagnosis_or_a_blank_erases_nothing(empty_study):
    ingest(
        empty_study,
        {"a_downsampled.png": photo(1), "t.csv": table(["image", "dx", "age"], ["a", "melanoma in situ", 40])},
    )
    upload = ingest(empty_study, {"t.csv": table(["image", "dx", "age"], ["a_downsampled", "MEL", ""])})
    assert "Melanoma in situ stays" in outcomes(upload)["t.csv", 2][1]
    assert Image.objects.values_list("diagnosis", "age").get() == (f"{diagnoses.MELANOMA}:Melanoma in situ", 40)


def test_other_pixels_under_a_known_name_are_refused_with_their_row_and_mask(empty_study):
    ingest(empty_study, PARTS, site="North")
    before, again = (
        state(empty_study),
        {"A.png": photo(2), "a_mask.png": mask(2), "rows.csv": ROW.replace(b"mel", b"nv")},
    )
    assert [o for o, _ in outcomes(ingest(empty_study, again, site="North")).values()].count("refused") == 3
    assert state(empty_study) == before
    ingest(empty_study, again, site="South")
    assert (Image.objects.count(), Patient.objects.filter(ids__source_id="001").count()) == (2, 2)


def test_identical_pixels_are_stored_once_for_two_sites(empty_study, settings):
    for site in ("North", "South"):
        upload = ingest(empty_study, {"a.png": photo(1)}, site=site)
    assert (Image.objects.count(), len(stored_files(settings))) == (2, 4)
    assert "North" not in str(outcomes(upload))


def test_a_zip_as_clinics_send_them(empty_study):
    jpeg = encoded(making.lesion(3)[0], "JPEG")
    litter = {"__MACOSX/._B.JPG": b"x", "day1/.DS_Store": b"x", "Thumbs.db": b"x", "notes.docx": b"x"}
    files = {
        "day1/B.JPG": jpeg,
        "half.jpg": jpeg[: len(jpeg) // 2],
        "day1/a.jpg": photo(1),
        "day2/a.jpg": photo(2),
        "c.png": photo(4),
    }
    found = outcomes(
        ingest(empty_study, {"z.zip": zipped(litter | files | {"../evil.png": photo(5), "in.zip": zipped({})})})
    )
    assert sorted(Image.objects.values_list("source_name", flat=True)) == ["B", "c"]
    assert {found[f"z.zip/{name}"][0] for name in litter} == {"ignored"}
    for name, message in {
        "half.jpg": "damaged",
        "day2/a.jpg": "Different images",
        "../evil.png": "leads out",
        "in.zip": "inside a zip",
    }.items():
        assert found[f"z.zip/{name}"][0] == "refused" and message in found[f"z.zip/{name}"][1]


def claiming(size, count=1):
    """A small zip whose directory says that each file expands to `size`."""
    data, at = bytearray(zipped({f"{n}.png": bytes(100) for n in range(count)})), 0
    while (at := data.find(b"PK\x01\x02", at + 1)) > 0:
        struct.pack_into("<I", data, at + 24, size)
    return bytes(data)


def test_zips_past_the_limits_are_refused_unread(empty_study, settings, monkeypatch):
    monkeypatch.setattr(limits, "FILES", 300)
    files = {
        "big.zip": claiming(10**9),
        "bomb.zip": claiming(4 * 10**8, 20),
        "huge.zip": claiming(4 * 10**9, 200),
        "many.zip": claiming(100, 301),
    }
    found = outcomes(preview(empty_study, files))
    assert "limit of 500 MB" in found["big.zip/0.png"][1] and "100 times its size" in found["bomb.zip"][1]
    assert "limit of 500 GB" in found["huge.zip"][1] and "limit of 300 files" in found["many.zip"][1]
    assert stored_files(settings) == []


def test_gaps_and_contradictions_are_reported(empty_study):
    rows = [
        ["image", "patient", "lesion", "dx"],
        ["a", 1, "L", "nv"],
        ["b", 2, "L", "nv"],
        ["lost", 3, "M", "nv"],
        ["d", 4, "", "nv"],
        ["d", 4, "", "mel"],
    ]
    found = outcomes(
        ingest(empty_study, {f"{name}.png": photo(n) for n, name in enumerate("abcd")} | {"t.csv": table(*rows)})
    )
    assert found["t.csv", 2] == found["t.csv", 3] == ("refused", "Lesion L is listed under two patients.")
    assert found["t.csv", 4][0] == "waiting" and "No table row" in found["c.png"][1]
    assert found["t.csv", 6] == ("refused", "Rows 5, 6 name this image and differ in diagnosis.")


def test_an_unknown_column_is_stored_nowhere_until_it_is_mapped(empty_study):
    upload = preview(
        empty_study, {"a.png": photo(1), "t.csv": table(["image", "Surname", "Alter"], ["a", "Zzyzx", 41])}
    )
    assert upload.unknown_columns == ["Surname", "Alter"] and "Zzyzx" not in str(list(upload.items.values()))
    confirm(
        making.finished(upload, uploads.preview_upload(user=COMMAND_LINE, upload=upload, column_map={"Alter": "age"}))
    )
    assert Image.objects.get().age == 41


def test_a_contributor_cannot_set_sites_from_a_column(empty_study):
    user = making.member(empty_study, "contributor", site="North")
    ingest(empty_study, {"a.png": photo(1), "t.csv": table(["image", "site"], ["a", "South"])}, user=user, site="North")
    assert [site.name for site in empty_study.sites.all()] == ["North"]
    for site in (None, "South"):
        with pytest.raises(PermissionDenied):
            preview(empty_study, PARTS, user=user, site=site)


def test_the_layout_of_ph2(empty_study):
    files = {}
    for n in (2, 3, 4):
        name, (rgb, lesion) = f"IMD00{n}", making.lesion(n)
        files[f"PH2/{name}/{name}_Dermoscopic_Image/{name}.bmp"] = encoded(rgb, "BMP")
        files[f"PH2/{name}/{name}_lesion/{name}_lesion.bmp"] = encoded(lesion, "BMP")
        files[f"PH2/{name}/{name}_roi/{name}_R1_Label4.bmp"] = encoded(making.disk(5), "BMP")
    header = [
        "Image Name",
        "Histological Diagnosis",
        "Common Nevus",
        "Atypical Nevus",
        "Melanoma",
        "Asymmetry\n(0/1/2)",
    ]
    marks = [
        ["IMD002", None, "X", None, None, 1],
        ["IMD003", "Dysplastic Nevus", None, "X", None, 0],
        ["IMD004", None, None, None, "X", 2],
    ]
    files["PH2/PH2_dataset.xlsx"] = workbook([["Legend"]] * 11 + [[None, None, "Clinical Diagnosis"], header, *marks])
    ingest(empty_study, files)
    assert [(diagnoses.name(row[3]), row[4]) for row in state(empty_study)] == [
        (name, making.lesion(n)[1].sum())
        for n, name in ((2, "Nevus"), (3, "Nevus, Atypical, Dysplastic, or Clark"), (4, "Melanoma"))
    ]


def test_another_tools_masks_are_kept_under_its_name(empty_study):
    ingest(empty_study, PARTS)
    ingest(empty_study, {"out/a.png": mask(2)}, borders="unet")
    assert list(Border.objects.order_by("pk").values_list("name", flat=True)) == ["manual", "auto", "unet"]
    assert Image.objects.get().border.name == "manual"


def test_the_real_isic_download(empty_study, data):
    ingest(empty_study, {path.name: path.read_bytes() for path in (data / "isic-cli-download").iterdir()})
    assert (
        Image.objects.filter(diagnosis__startswith=diagnoses.MELANOMA)
        .exclude(attribution="")
        .exclude(license="")
        .count()
        == 30
    )
    assert Image.objects.get(source_name="ISIC_8750784").lesion == Image.objects.get(source_name="ISIC_4636431").lesion


def test_the_oddities_of_real_ham10000(empty_study, data):
    folder = data / "ham10000-sample"
    shared = [
        row["image_id"]
        for row in making.parsed((folder / "HAM10000_metadata.csv").read_text())
        if row["lesion_id"] == "HAM_0006453"
    ]
    paths = [
        p for p in folder.rglob("*.*") if p.suffix == ".csv" or p.name[:12] in ("ISIC_0024333", "ISIC_0029819", *shared)
    ]
    found = outcomes(ingest(empty_study, {path.relative_to(data).as_posix(): path.read_bytes() for path in paths}))
    assert "refused" not in {outcome for outcome, _ in found.values()} and empty_study.sites.count() == 4
    assert not Image.objects.get(source_name="ISIC_0024333").border.pixels()[0, 0]
    assert Image.objects.get(source_name="ISIC_0029819").border.area == 600 * 450
    lesions = set(
        Image.objects.filter(source_name__in=shared).values_list("lesion", "lesion__pooled", "lesion__ids__key")
    )
    assert len(lesions) == 2 and len({key for _, pooled, key in lesions if pooled}) == 1


def test_rows_of_another_site_do_not_leak_into_an_upload_for_one(empty_study):
    making.site_of(empty_study, "South")
    upload = ingest(
        empty_study, {"all.csv": table(["image", "site", "patient"], ["Zzyzx", "south", "Zzyzx"])}, site="North"
    )
    assert "another site's" in outcomes(upload)["all.csv", 2][1]
    assert "zzyzx" not in str(list(upload.items.values())).lower() and not Waiting.objects.exists()


def test_a_lesion_has_one_patient_and_changes_patient_as_a_whole(empty_study):
    def rows(**patients):
        return {"t.csv": table(["image", "patient", "lesion"], *([name, id_, "L"] for name, id_ in patients.items()))}

    def patients():
        return [row[2] for row in state(empty_study)]

    for waiting in (rows(a="1", b="1"), rows(c="2")):
        ingest(empty_study, waiting)
    found = outcomes(ingest(empty_study, {f"{name}.png": photo(n) for n, name in enumerate("abc")}))
    assert "two patients" in found["c.png"][1] and patients() == ["1", "1", None]
    assert outcomes(ingest(empty_study, rows(a="3"), overwrite=True))["t.csv", 2][0] == "refused"
    ingest(empty_study, rows(a="3", b="3"), overwrite=True)
    assert patients() == ["3", "3", None]
    edit_image(user=COMMAND_LINE, image=Image.objects.get(source_name="a"), cells={"patient": "4"})
    assert patients() == ["4", "4", None]


def test_a_wrong_mask_is_put_right_by_sending_the_right_one_again(empty_study):
    for files in (PARTS, {"a_mask.png": mask(2)}, {"a_mask.png": mask(1)}):
        ingest(empty_study, files)
    assert Image.objects.get().border.area == making.lesion(1)[1].sum()


def test_photos_in_a_folder_named_like_masks_are_photos(empty_study):
    ingest(empty_study, {f"lesion_segmentation/{name}": content for name, content in PARTS.items()})
    assert Image.objects.get().border


def test_a_site_is_known_by_any_spelling_and_the_preview_names_a_new_one(empty_study):
    making.site_of(empty_study, "Vienna Dias")
    rows = table(["image", "dataset"], ["a", "vienna_dias"], ["b", "Graz"])
    upload = preview(empty_study, {"a.png": photo(1), "b.png": photo(2), "t.csv": rows})
    assert site_table(upload).rows == [["Graz (new)", 1], ["Vienna Dias", 1]]
    confirm(upload)
    assert [site.name for site in empty_study.sites.all()] == ["Graz", "Vienna Dias"]
