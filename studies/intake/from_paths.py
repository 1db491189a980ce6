"""Rows for what photos' paths say: a class folder's diagnosis, and the original of Roboflow's copies."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from studies.core import diagnoses
from studies.formats import file_names
from studies.images.columns import header_key
from studies.images.variables import WORDING
from studies.models import Upload, UploadItem

Kind = UploadItem.Kind
FOLDER = "folder"  # as a column to map
LONGEST_INITIALS = 3
NOT_INITIALS = ("UNK", "OTH", "JPG", "PNG", "TIF", "IMG", "RAW", "VAL", "HAM", "PAD", "DDI", "GT")


@lru_cache(4096)
def diagnosis_of(folder: str) -> str:
    return diagnoses.find(re.sub(r"^\d+[ ._-]+", "", folder))


def class_folder(path: str) -> str:
    """The nearest of the file's folders that is named after a diagnosis."""
    return next(filter(diagnosis_of, file_names.folders(path)), "")


def are_initials(folder: str) -> bool:
    """Beside a folder `JS`, `AK` and `MM` are people too."""
    is_short = folder.isalpha() and folder.isupper() and len(folder) <= LONGEST_INITIALS
    return is_short and not diagnosis_of(folder) and folder not in NOT_INITIALS


def class_folders(upload: Upload, photos: list[UploadItem], rows: list[UploadItem]) -> dict[UploadItem, str]:
    """One such folder alone may be named after the project, or be someone's initials."""
    if any(header_key(column) == FOLDER and field == "ignore" for column, field in upload.column_map.items()):
        return {}
    found = {item: folder for item in photos if (folder := class_folder(item.path))}
    if any(map(are_initials, {folder for item in photos for folder in file_names.folders(item.path)})):
        found = {item: folder for item, folder in found.items() if len(folder) > LONGEST_INITIALS or folder.islower()}
    if len(set(map(diagnosis_of, found.values()))) > 1:
        holds_all = set.intersection(*(set(file_names.folders(item.path)) for item in photos))
        return {item: folder for item, folder in found.items() if folder not in holds_all}
    if any(row.content is None or "diagnosis" in row.content for row in rows):
        return {}
    own = {item: folder for item, folder in found.items() if folder == file_names.folders(item.path)[0]}
    return {item: folder for item, folder in own.items() if len(folder) > LONGEST_INITIALS}


def rows_from_paths(upload: Upload, photos: list[UploadItem], rows: list[UploadItem]) -> Iterator[UploadItem]:
    """A table's row counts before them, even if it is refused."""
    folders = class_folders(upload, photos, rows)

    def stating(field: str) -> set[str]:
        return {row.name_key for row in rows if row.content is None or field in row.content}

    with_diagnosis = stating("diagnosis")
    with_lesion = stating("lesion")
    for photo in photos:
        content: dict[str, Any] = {}
        if photo in folders and photo.name_key not in with_diagnosis:
            content = {"diagnosis": diagnosis_of(folders[photo]), "values": {WORDING: folders[photo]}}
        if (original := file_names.ROBOFLOW.sub("", photo.name)) != photo.name and photo.name_key not in with_lesion:
            content["lesion"] = f"{folders[photo]}_{original}"[:200] if photo in folders else original[:200]
        if content:
            names = {"name": photo.name, "name_key": photo.name_key, "lesion_id": content.get("lesion", "")}
            folder = photo.path.rpartition("/")[0]
            yield UploadItem(upload=upload, kind=Kind.ROW, path=f"{folder}/", row=0, content=content, **names)
