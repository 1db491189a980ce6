import pytest
from django.apps import apps

from studies.errors import Refusal
from studies.jobs import batches
from studies.models import Image
from studies.services import runs
from studies.services.images import edit_image
from studies.services.withdrawal import withdraw_consent, withdraw_patient
from tests import making
from tests.making import ingest, outcomes, photo, stored_files, table
from tests.world import SECRET, build_world


def everything_stored():
    return "".join(str(list(model.objects.values())) for model in apps.get_app_config("studies").get_models()).lower()


@pytest.mark.django_db
def test_erasure_leaves_a_tombstone_and_nothing_else(settings, client):
    w = build_world()
    edit_image(user=None, image=w.image, cells={"age": "77.125"})
    pending = {"t.csv": table(["image", "patient", "dx"], ["not-yet", SECRET, "nv"], ["typo", SECRET, "??"])}
    ingest(w.study, pending, site="North")
    making.preview(w.study, pending, site="North")
    unfinished = runs.start_run(user=None, cohort=w.cohort, method="color")
    assert SECRET.lower() in everything_stored() and w.run.results.filter(member__image=w.image).exists()

    tombstone = withdraw_consent(user=w.contributor, image=Image.objects.get(pk=w.image.pk))

    assert tombstone.image_codes == [w.image.code]
    for trace in (SECRET.lower(), w.image.pixel_hash, "77.125", "not-yet"):
        assert trace not in everything_stored()
    for path in stored_files(settings):
        assert w.image.pixel_hash not in path.name and SECRET.encode() not in path.read_bytes()
    for row in (w.run, w.cohort, w.study, unfinished.batch):
        row.refresh_from_db()
    assert (w.run.withdrawn, w.cohort.withdrawn, w.study.selector, unfinished.batch.state) == (1, 1, None, "cancelled")
    assert (
        w.image.code
        not in making.exported(w.study, "features", run=w.run).decode()
        + making.exported(w.study, "splits", run=w.run).decode()
    )
    with pytest.raises(Refusal, match="withdrew consent"):
        batches.retry(user=None, batch=unfinished.batch)
    client.force_login(w.analyst)
    for run in w.study.runs.all():
        assert "erased on withdrawn consent" in client.get(run.get_absolute_url()).text
        assert not run.digest or making.exported(w.study, "report", "zip", run=run)


def test_a_withdrawn_patient_does_not_come_back_with_a_repeated_upload(empty_study):
    files = {"Zzyzx.png": photo(1), "t.csv": table(["image", "patient"], ["Zzyzx", "001"])}
    ingest(empty_study, files, site="North")
    withdraw_consent(user=None, image=Image.objects.get())
    again = {"Zzyzx-1.png": photo(1), "Zzyzx-2.png": photo(2), "t.csv": table(["image", "patient"], ["Zzyzx-2", "001"])}
    for upload in (files, again):
        assert {o for o in outcomes(ingest(empty_study, upload, site="North")).values() if o[0] != "read"} == {
            ("refused", "This patient has withdrawn consent.")
        }
    assert "zzyzx" not in everything_stored()
    ingest(empty_study, again, site="South")
    assert Image.objects.count() == 2


def test_shared_bytes_go_with_the_last_record(empty_study, settings):
    for site in ("North", "South"):
        ingest(empty_study, {"a.png": photo(1)}, site=site)
    for left in (4, 0):
        withdraw_consent(user=None, image=Image.objects.first())
        assert len(stored_files(settings)) == left


def test_erasure_by_id_reaches_refused_rows_copies_and_photos_yet_to_come(empty_study):
    rows = table(["image", "patient", "age"], ["a", "p1", 50], ["b", "P1", "50s"], ["c", "p1", 50], ["other", "p2", 50])
    files = {"a.png": photo(1), "copy.png": photo(1), "b.png": photo(2), "other.png": photo(3), "t.csv": rows}
    ingest(empty_study, files, site="North")
    withdraw_patient(user=None, site=making.site_of(empty_study, "North"), patient_id="p1")
    ingest(empty_study, {"t.csv": table(["image", "patient"], ["d", "p1"])}, site="North")
    ingest(empty_study, {"c.png": photo(4), "d.png": photo(5)}, site="North")
    ingest(empty_study, {"unplaced.png": photo(1)})
    assert Image.objects.get().source_name == "other"
