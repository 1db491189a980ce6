"""Deleting the stored files that no image needs."""

from collections.abc import Iterable
from contextlib import suppress

from django.core.files.storage import default_storage

from studies import storage
from studies.jobs.pipeline import chunks
from studies.models import Image, Study, Upload, UploadItem


def delete_leftover_files(upload: Upload) -> None:
    """Everything that the upload stored and no image adopted: zips, tables, masks and refused files."""
    folder = storage.upload_folder(upload.study_id, upload.pk)
    kept = set(upload.study.images.filter(original__startswith=f"{folder}/").values_list("original", flat=True))
    with suppress(FileNotFoundError):
        for name in default_storage.listdir(folder)[1]:
            if f"{folder}/{name}" not in kept:
                default_storage.delete(f"{folder}/{name}")
    delete_unused_renditions(upload.study, upload.items.values_list("pixel_hash", flat=True), ignoring=upload)


def delete_unused_renditions(study: Study, pixel_hashes: Iterable[str], ignoring: Upload | None = None) -> None:
    applying = UploadItem.objects.filter(upload__study=study, upload__step=Upload.Step.APPLYING).exclude(
        upload=ignoring
    )
    for chunk in chunks(set(pixel_hashes) - {""}, 5000):
        unused = set(chunk)
        for users in (applying, Image.objects.filter(study=study)):
            unused -= set(users.filter(pixel_hash__in=chunk).values_list("pixel_hash", flat=True))
        for pixel_hash in unused:
            for rendition in storage.RENDITIONS:
                default_storage.delete(storage.rendition_key(study.pk, pixel_hash, rendition))
