"""What a file is, and which image it belongs to, as far as its path tells."""

import re
import unicodedata
from pathlib import PurePosixPath

from studies.models import Border, UploadItem

Kind = UploadItem.Kind
PICTURES = {".jpg", ".jpeg", ".jpe", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".dcm"}
TABLES = {".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
LITTER = re.compile(r"(^|/)(__MACOSX/|\.(?!\.?/)|~\$|thumbs\.db$|desktop\.ini$)", re.IGNORECASE)
NO_LESION_BORDER = re.compile(r"_roi/[^/]+$|_(superpixels|attribute_(?!milia_like_cyst)\w+)\.\w+$", re.IGNORECASE)
MASK_FOLDER = re.compile(r"(^|[_ -])(masks?|segmentations?)$", re.IGNORECASE)
MASK_ENDINGS = {
    Border.Kind.CYSTS: re.compile(r"_attribute_milia_like_cyst$", re.IGNORECASE),
    Border.Kind.HAIR: re.compile(r"[_-]hair_?mask$", re.IGNORECASE),
    Border.Kind.LESION: re.compile(r"[_-](segmentation|mask|lesion)$", re.IGNORECASE),
}


def suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def image_name(text: str) -> str:
    """The name in a path or a table cell, without folders and file type."""
    base = re.split(r"[/\\]", text)[-1].strip()
    return base[: -len(suffix(base))] if suffix(base) in PICTURES else base


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().removesuffix("_downsampled")[:255]


def mask_name(path: str) -> tuple[str, str] | None:
    """For a path that is named like a mask, the mask's kind and its image's name."""
    name = image_name(path)
    for kind, ending in MASK_ENDINGS.items():
        if ending.search(name):
            return kind, ending.sub("", name)
    return (Border.Kind.LESION, name) if MASK_FOLDER.search(PurePosixPath(path).parent.name) else None


def classify(path: str) -> UploadItem:
    """An unsaved item. If it has no outcome yet, its bytes are wanted."""
    path = path.replace("\\", "/").replace("\0", "").encode(errors="replace").decode()[-1000:]
    item = UploadItem(path=path, kind=Kind.OTHER)
    if ".." in path.split("/") or path.startswith("/"):
        item.report(UploadItem.Outcome.REFUSED, "The path leads out of its folder.")
    elif LITTER.search(path):
        item.report(UploadItem.Outcome.IGNORED, "A system file.")
    elif suffix(path) == ".zip":
        item.kind = Kind.ARCHIVE
    elif suffix(path) in TABLES or suffix(path) == ".txt":
        item.kind = Kind.TABLE
    elif suffix(path) not in PICTURES:
        item.report(UploadItem.Outcome.IGNORED, "Not an image, a mask, a table or a zip.")
    elif NO_LESION_BORDER.search(path):
        item.report(UploadItem.Outcome.IGNORED, "A mask, but not of a lesion's border.")
    else:
        mask = mask_name(path)
        item.kind = Kind.MASK if mask else Kind.IMAGE
        item.name = (mask[1] if mask else image_name(path))[:255]
        item.name_key = name_key(item.name)
    return item
