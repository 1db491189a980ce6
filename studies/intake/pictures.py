"""Image files as working images: upright, sRGB, 8-bit, and no larger than WORKING_SIDE."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from analysis.arrays import Rgb
from studies.errors import Refusal
from studies.intake import limits
from studies.models.image import WORKING_SIDE

Image.MAX_IMAGE_PIXELS = None  # `check_size` applies our own limit, with a clear message
FORMATS = ["JPEG", "PNG", "BMP", "TIFF", "WEBP"]
Turn = Image.Transpose
TURNS: dict[Any, Image.Transpose] = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_90,
}
HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"mif1", b"msf1")


@dataclass(frozen=True)
class Picture:
    rgb: Rgb
    orientation: int
    full_shape: tuple[int, int]  # upright, before any reduction


def working_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    scale = min(WORKING_SIDE / max(shape[:2]), 1)
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def read_picture(data: bytes) -> Picture:
    with opened(data) as (image, orientation):
        rgb = np.asarray(to_srgb(image))
    shape = rgb.shape[0], rgb.shape[1]
    if working_shape(shape) != shape:
        rgb = cv2.resize(rgb, working_shape(shape)[::-1], interpolation=cv2.INTER_AREA)
    return Picture(rgb, orientation, shape)


@contextmanager
def opened(data: bytes) -> Iterator[tuple[Image.Image, int]]:
    """The file's first frame, turned upright, and the EXIF orientation that it had."""
    try:
        with warnings.catch_warnings(action="ignore"), open_file(data) as image:
            check_size(*image.size)
            tagged: Any = image.getexif().get(ExifTags.Base.Orientation)
            orientation = image.info.get("original_orientation") or tagged  # HEIC arrives turned, with its tag reset
            image.load()  # which turns a TIFF
            # Not ImageOps.exif_transpose: it rewrites the other tags too, and fails on cameras' mistyped ones.
            upright = image.transpose(TURNS[tagged]) if tagged in TURNS and image.format != "TIFF" else image
            yield upright, orientation if orientation in TURNS else 1
    except UnidentifiedImageError:
        raise Refusal("Not a JPEG, PNG, BMP, TIFF, WebP, HEIC or DICOM image.") from None
    except ImageCms.PyCMSError:
        raise Refusal("The color profile is damaged, so the true colors cannot be told.") from None
    except (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        TypeError,
        LookupError,
        AttributeError,
        RuntimeError,
        struct.error,
    ):
        raise Refusal("The file is damaged or incomplete. Copy it again from its source.") from None


def check_size(width: int, height: int) -> None:
    if width * height > limits.MEGAPIXELS * 10**6:
        raise Refusal(f"At {width}×{height} pixels, the image is over the limit of {limits.MEGAPIXELS} megapixels.")


def open_file(data: bytes) -> Image.Image:
    if data[128:132] == b"DICM":
        return open_dicom(data)
    if data[4:8] == b"ftyp" and data[8:12] in HEIF_BRANDS:
        try:
            from pillow_heif import register_heif_opener
        except ImportError:
            raise Refusal('Reading HEIC needs the `heic` extra: pip install ".[heic]".') from None
        register_heif_opener()
        return Image.open(io.BytesIO(data), formats=["HEIF"])
    return Image.open(io.BytesIO(data), formats=FORMATS)


def open_dicom(data: bytes) -> Image.Image:
    try:
        from pydicom import dcmread, pixels
        from pydicom.errors import InvalidDicomError
    except ImportError:
        raise Refusal('Reading DICOM needs the `dicom` extra: pip install ".[dicom]".') from None
    try:
        dataset = dcmread(io.BytesIO(data))
        check_size(dataset.Columns, dataset.Rows)
        values, bits = pixels.pixel_array(dataset, index=0), dataset.BitsStored
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            values, bits = pixels.apply_color_lut(values, dataset), dataset.RedPaletteColorLookupTableDescriptor[2]
    except (AttributeError, RuntimeError, InvalidDicomError):
        raise Refusal("The DICOM file has no image in an encoding that can be read.") from None
    values = cv2.convertScaleAbs(values, alpha=255 / (2**bits - 1))
    image = Image.fromarray(255 - values if dataset.PhotometricInterpretation == "MONOCHROME1" else values)
    image.info["icc_profile"] = dataset.get("ICCProfile")
    return image


def to_srgb(image: Image.Image) -> Image.Image:
    embedded = image.info.get("icc_profile")
    if image.mode == "F":
        raise Refusal("The image has floating-point pixels, whose scale cannot be told. Save it with 8 or 16 bits.")
    if image.mode.startswith("I"):
        image = Image.fromarray(cv2.convertScaleAbs(np.asarray(image).astype(np.int32), alpha=1 / 257))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    if embedded:
        profile = ImageCms.getOpenProfile(io.BytesIO(embedded))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space.strip(), "RGB")
        if mode in ("RGB", image.mode) and not (profile.profile.profile_description or "").startswith("sRGB"):
            transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
            return transform.apply(image.convert(mode))
    return image.convert("RGB")
