"""A backup is a zip of a SQLite database and the files, whichever database and storage the site uses.

Restoring migrates that database to today's schema first, and then copies its rows.
"""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.storage import default_storage
from django.db import DatabaseError, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from dermastudy import __version__
from studies import storage
from studies.errors import Refusal
from studies.intake.archives import ZIP_ERRORS
from studies.models import Image, Study, Upload, UploadItem
from studies.services import audit
from studies.services.database_copies import CLEAN, SNAPSHOT, copy_rows, frozen_view, kept_models, migrate, sqlite_file

FORMAT = 1
MANIFEST, DATABASE, FILES = "manifest.json", "database.sqlite3", "files/"
TRIES = 3


def file_keys(alias: str) -> list[str]:
    keys = set()
    for study, pixel_hash, original in Image.objects.using(alias).values_list("study", "pixel_hash", "original"):
        keys |= {original, *(storage.rendition_key(study, pixel_hash, rendition) for rendition in storage.RENDITIONS)}
    return sorted(keys)


def pending_keys(alias: str) -> list[str]:
    """Files of unfinished uploads. Some are not written yet, or have been cleared up already."""
    items = UploadItem.objects.using(alias).exclude(file="")
    keys = set(items.values_list("file", flat=True))
    applying = items.filter(upload__step=Upload.Step.APPLYING).exclude(pixel_hash="")
    for study, pixel_hash in applying.values_list("upload__study", "pixel_hash"):
        keys |= {storage.rendition_key(study, pixel_hash, rendition) for rendition in storage.RENDITIONS}
    return sorted(keys)


def unfinished_uploads(alias: str) -> set[int]:
    return set(UploadItem.objects.using(alias).exclude(file="").values_list("upload", flat=True).distinct())


def write_zip(path: Path, folder: Path) -> None:
    with sqlite_file(CLEAN, folder / DATABASE):
        migrate(CLEAN)
        with frozen_view(folder) as source:
            copy_rows(source, CLEAN)
        needed, pending = file_keys(CLEAN), pending_keys(CLEAN)
        unfinished = unfinished_uploads(CLEAN)
    manifest = {"format": FORMAT, "version": __version__, "created": timezone.now().isoformat()}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest))
        archive.write(folder / DATABASE, DATABASE, zipfile.ZIP_DEFLATED)
        present = [key for key in sorted(set(pending) - set(needed)) if default_storage.exists(key)]
        if unfinished - unfinished_uploads("default"):
            raise FileNotFoundError("the files of an upload that has just ended")
        for key in [*present, *needed]:
            with default_storage.open(key) as file, archive.open(FILES + key, "w", force_zip64=True) as member:
                shutil.copyfileobj(file, member)


def back_up(*, path: Path) -> None:
    """Files never change, so a snapshot and the files that it names agree. If one is erased meanwhile, start over."""
    if path.exists():
        raise Refusal(f"{path} exists already. Choose another name.")
    if not path.parent.is_dir():
        raise Refusal(f"There is no folder {path.parent}.")
    for _ in range(TRIES):
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder) / "backup.zip"
            partial.touch(mode=0o600)
            try:
                write_zip(partial, Path(folder))
            except FileNotFoundError as error:
                missing = error
                continue
            partial.replace(path)
            return audit.record(None, None, "backup made", "all studies")
    raise Refusal(f"No backup was written, because a stored file is missing: {missing}")


def restore(*, path: Path) -> None:
    migrate("default")
    if Study.objects.exists() or User.objects.exists():
        raise Refusal(
            "This installation has data, and a restore never overwrites. Use a new DERMASTUDY_HOME or database."
        )
    written = []
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(dir=settings.HOME) as folder:
            manifest = json.loads(archive.read(MANIFEST))
            with sqlite_file(SNAPSHOT, Path(archive.extract(DATABASE, folder))) as snapshot:
                loader = MigrationLoader(snapshot)
                if manifest["format"] > FORMAT or loader.applied_migrations.keys() - loader.disk_migrations.keys():
                    raise Refusal(
                        f"The backup is from dermastudy {manifest['version']}. Upgrade to that or later first."
                    )
                migrate(SNAPSHOT)
                held = {name.removeprefix(FILES) for name in archive.namelist()}
                for key in {*file_keys(SNAPSHOT), *(held & set(pending_keys(SNAPSHOT)))}:
                    with archive.open(FILES + key) as member:
                        written.append(storage.save(key, member))
                with transaction.atomic():
                    for model in kept_models():  # such as the link that `serve` prints for a first administrator
                        model._base_manager.all().delete()
                    copy_rows(SNAPSHOT, "default")
    except (*ZIP_ERRORS, KeyError, ValueError, DatabaseError) as error:
        for key in written:
            default_storage.delete(key)
        raise Refusal(f"{path} is not a whole dermastudy backup: {error}") from None
    audit.record(None, None, "backup restored", manifest["created"])
