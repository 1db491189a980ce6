import hashlib
import json
import zipfile
from datetime import datetime

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.test import RequestFactory

from analysis.arrays import pixel_hash
from studies import storage
from studies.errors import Refusal
from studies.models import Image, Study, Upload
from studies.services import backups, candidates
from studies.services.database_copies import kept_models
from studies.services.withdrawal import withdraw_consent
from tests import making

FORMAT_1 = making.ROOT / "tests" / "fixtures" / "format-1.zip"
pytestmark = pytest.mark.django_db(transaction=True)


def contents():
    """For each table, its row count and a digest of each column."""

    def plain(value):
        return (
            value.isoformat()
            if isinstance(value, datetime)
            else bytes(value).hex()
            if isinstance(value, bytes | memoryview)
            else str(value)
        )

    def digest(values):
        return hashlib.sha256(json.dumps(values, default=plain, sort_keys=True).encode()).hexdigest()[:12]

    found = {}
    for model in kept_models():
        rows = model.objects.order_by("pk")
        rows = rows.exclude(action__startswith="backup") if model.__name__ == "AuditEvent" else rows
        columns = {f.attname: digest(list(rows.values_list(f.attname, flat=True))) for f in model._meta.concrete_fields}
        found[model._meta.db_table] = {"rows": rows.count(), **columns}
    return found


def test_format_1_opens_whole(client, tmp_path):
    """Never rewrite this fixture or its digests: every later release has to open it."""
    backups.restore(path=FORMAT_1)
    expected, found = json.loads(FORMAT_1.with_suffix(".json").read_text()), contents()
    for name, columns in expected.items():
        assert columns["rows"] > 0 and columns.items() <= found[name].items(), name
    study = Study.objects.get(slug="pilot")
    for image in study.images.all():
        assert pixel_hash(storage.working_image(study.pk, image.pixel_hash)) == image.pixel_hash
        assert hashlib.sha256(storage.read(image.original)).hexdigest() == image.original_hash
        assert candidates.scores(study, image, image.borders.all())
    assert authenticate(RequestFactory().get("/"), username="owner", password=making.PASSWORD)
    client.force_login(User.objects.get(username="owner"))
    for page in (
        *study.runs.all(),
        *study.rounds.all(),
        *study.cohorts.all(),
        *study.uploads.all(),
        *study.images.all(),
    ):
        assert client.get(page.get_absolute_url()).status_code == 200
    for run in study.runs.exclude(digest=""):
        assert making.rows(study, "features", run=run) and making.rows(study, "metrics", run=run)

    backups.back_up(path=tmp_path / "again.zip")
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(tmp_path / "again.zip") as new:
        assert sorted(old.namelist()) == sorted(new.namelist())
    making.confirm(Upload.objects.get(step="previewed"))  # its files came along, and new rows get new ids
    assert study.images.filter(source_name="new").exists()


def test_restore_never_overwrites(empty_study):
    with pytest.raises(Refusal, match="never overwrites"):
        backups.restore(path=FORMAT_1)
    assert Study.objects.get() == empty_study


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda files: files.update({"manifest.json": '{"format": 99, "version": "9.0"}'}), "from dermastudy 9.0"),
        (lambda files: files.pop(max(name for name in files if name.endswith("working.png"))), "not a whole"),
        (lambda files: files.update({"database.sqlite3": b"something else" * 99}), "not a whole"),
    ],
)
def test_a_damaged_or_newer_backup_restores_nothing(tmp_path, settings, change, message):
    with zipfile.ZipFile(FORMAT_1) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(files)
    (tmp_path / "bad.zip").write_bytes(making.zipped(files))
    with pytest.raises(Refusal, match=message):
        backups.restore(path=tmp_path / "bad.zip")
    assert not Study.objects.exists() and making.stored_files(settings) == []


def test_an_erasure_during_a_backup_gives_a_backup_without_the_patient(tmp_path, monkeypatch):
    making.filled_study(3)
    file_keys, erased = backups.file_keys, Image.objects.first()

    def erase_after_the_snapshot(alias):
        if Image.objects.count() == 3:
            withdraw_consent(user=None, image=erased)
        return file_keys(alias)

    monkeypatch.setattr(backups, "file_keys", erase_after_the_snapshot)
    backups.back_up(path=tmp_path / "b.zip")
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        assert len(archive.namelist()) == 2 + 2 * 4 and erased.pixel_hash.encode() not in archive.read(
            "database.sqlite3"
        )
    assert (tmp_path / "b.zip").stat().st_mode & 0o077 == 0
