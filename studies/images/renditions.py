"""An image's working PNG and its two JPEGs: making, reading and checking them.

Images with the same pixels share them. One that is bad is made again from the working image or an original.
"""

import io
import logging
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import product

import cv2
import numpy as np
from django.db.models import Q

from analysis.arrays import Rgb, pixel_hash
from studies.core import storage
from studies.core.errors import Refusal
from studies.core.storage import PHOTO, RENDITIONS, THUMBNAIL, WORKING
from studies.formats.pictures import read_picture
from studies.models import Damage, Image

logger = logging.getLogger(__name__)

THUMBNAIL_SIDE = 320
ENDINGS = {WORKING: b"IEND\xaeB`\x82", PHOTO: b"\xff\xd9", THUMBNAIL: b"\xff\xd9"}

Files = dict[str, bytes]  # by rendition


class Unreadable(Refusal):
    """Neither the working image nor an original is left."""

    def __init__(self, codes: str) -> None:
        super().__init__(f"The stored files of {codes} are missing or damaged. Upload its photo again.")


def reduced(rgb: Rgb) -> Rgb:
    scale = min(THUMBNAIL_SIDE / max(rgb.shape[:2]), 1)
    return cv2.resize(rgb, [max(round(side * scale), 1) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)


def encode(rgb: Rgb) -> Files:
    """From pixels alone, so that no metadata comes along."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return {
        WORKING: cv2.imencode(".png", bgr, [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP])[1].tobytes(),
        PHOTO: cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes(),
        THUMBNAIL: cv2.imencode(".jpg", reduced(bgr), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes(),
    }


def decode(data: bytes | None) -> Rgb | None:
    with suppress(cv2.error):
        return cv2.imdecode(np.frombuffer(data or b"", np.uint8), cv2.IMREAD_COLOR_RGB)
    return None


def checksum(files: Files) -> str:
    return f"{zlib.crc32(b''.join(files[rendition] for rendition in RENDITIONS)):08x}"


def save(study_id: int, pixels: str, files: Files) -> None:
    for rendition, data in files.items():
        storage.save(storage.rendition_key(study_id, pixels, rendition), io.BytesIO(data))


def stored(study_id: int, pixels: str, rendition: str) -> bytes | None:
    with suppress(OSError):
        return storage.read(storage.rendition_key(study_id, pixels, rendition))
    return None


def from_originals(images: Iterable[Image], pixels: str) -> Rgb | None:
    for image, converted in product(images, (True, False)):
        with suppress(OSError, Refusal):
            if pixel_hash(rgb := read_picture(storage.read(image.original), converted=converted).rgb) == pixels:
                return rgb
    return None


def former_selves(images: Iterable[Image]) -> list[Image]:
    """The renewed ones as their cohorts have them, unsaved."""
    found = [copy(image) for image in images if image.former_pixel_hash]
    for image in found:
        image.pixel_hash, image.checksum = image.former_pixel_hash, ""
    return found


def working_image(study_id: int, pixels: str) -> Rgb:
    if (rgb := decode(stored(study_id, pixels, WORKING))) is not None:
        return rgb
    images = list(Image.objects.filter(Q(pixel_hash=pixels) | Q(former_pixel_hash=pixels), study=study_id))
    codes = " and ".join(image.code for image in images) or "an erased image"
    if (rgb := from_originals(images, pixels)) is None:
        raise Unreadable(codes)
    logger.warning("The working image of %s is bad, so its original stood in. Run `dermastudy verify --repair`.", codes)
    return rgb


def rendition(study_id: int, pixels: str, name: str) -> bytes:
    data = stored(study_id, pixels, name)
    return data if data and data.endswith(ENDINGS[name]) else encode(working_image(study_id, pixels))[name]


@dataclass(frozen=True)
class Checked:
    good: Files
    problems: dict[str, Damage.Problem] = field(default_factory=dict)
    rebuilt: Files = field(default_factory=dict)


def check(twins: Sequence[Image]) -> Checked:
    """The renditions that these images share. Needs no database, so threads can do it."""
    image = twins[0]
    found = {name: data for name in RENDITIONS if (data := stored(image.study_id, image.pixel_hash, name)) is not None}
    if len(found) == len(RENDITIONS) and checksum(found) in {twin.checksum for twin in twins}:
        return Checked(found)
    rgb = decode(found.get(WORKING))
    working_is_good = rgb is not None and pixel_hash(rgb) == image.pixel_hash
    if not working_is_good:
        rgb = from_originals(twins, image.pixel_hash)
    fresh = {} if rgb is None else encode(rgb)
    good = {
        name: data
        for name, data in found.items()
        if (working_is_good if name == WORKING else shows_the_same(data, fresh.get(name, data)))
    }
    bad = [name for name in RENDITIONS if name not in good]
    problems = {name: Damage.Problem.DAMAGED if name in found else Damage.Problem.MISSING for name in bad}
    return Checked(good, problems, {name: fresh[name] for name in bad if fresh})


def shows_the_same(jpeg: bytes, expected: bytes) -> bool:
    first, second = decode(jpeg), decode(expected)
    return first is not None and second is not None and np.array_equal(first, second)
