"""The files of a study. A file never changes once written, and none has a public URL."""

import secrets
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from django.core.files.base import ContentFile, File
from django.core.files.storage import FileSystemStorage, default_storage

from analysis.arrays import Rgb

RENDITIONS = ("working.png", "photo.jpg", "thumbnail.jpg")
THUMBNAIL_SIDE = 320


class AtomicFileStorage(FileSystemStorage):
    """Like S3, shows a file whole or not at all, and lets two workers write the same content under one name."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        partial = super()._save(f"{name}.{secrets.token_hex(4)}.partial", content)  # type: ignore[misc]
        Path(self.path(partial)).replace(self.path(name))
        return name


def rendition_key(study_id: int, pixel_hash: str, rendition: str) -> str:
    return f"studies/{study_id}/images/{pixel_hash[:2]}/{pixel_hash}-{rendition}"


def upload_folder(study_id: int, upload_id: int) -> str:
    """Files here have made-up names, since their own may identify a person."""
    return f"studies/{study_id}/uploads/{upload_id}"


def save(key: str, content: IO[bytes]) -> str:
    return default_storage.save(key, File(content))


def save_renditions(study_id: int, pixel_hash: str, rgb: Rgb) -> None:
    """Write the working image and its JPEG renditions from pixels alone, so that no metadata comes along."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    scale = min(THUMBNAIL_SIDE / max(rgb.shape[:2]), 1)
    small = cv2.resize(bgr, [max(round(side * scale), 1) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)
    encoded = (
        cv2.imencode(".png", bgr, [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]),
        cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 95]),
        cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85]),
    )
    for rendition, (_, data) in zip(RENDITIONS, encoded, strict=True):
        default_storage.save(rendition_key(study_id, pixel_hash, rendition), ContentFile(data.tobytes()))


def read(key: str) -> bytes:
    with default_storage.open(key) as file:
        return file.read()


def working_image(study_id: int, pixel_hash: str) -> Rgb:
    data = read(rendition_key(study_id, pixel_hash, "working.png"))
    rgb = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    if rgb is None:
        raise OSError(f"The stored working image {pixel_hash[:12]} is damaged.")
    return rgb
