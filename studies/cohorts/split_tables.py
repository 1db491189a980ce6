"""Tables with a row per split and image: a cohort's splits, and an outside model's scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from studies.core import diagnoses
from studies.core.errors import Refusal
from studies.formats import file_names
from studies.formats.archives import check_file_size
from studies.formats.sheets import Cells, number, read_sheet
from studies.images.cells import matching
from studies.images.columns import HEADERS, header_key
from studies.models import Image

MOST_SPLITS = 100
IMAGE_HEADERS = [header_key(name) for name in HEADERS["image"].split(", ")]
OWN_COLUMNS = ("split", "image", "score", "part", "cohort")


@dataclass(frozen=True)
class SplitRow:
    file: str
    number: int
    split: int
    image: str
    values: list[str]  # one, or one for each class
    others: dict[str, str]  # the optional columns that the file has

    def error(self, problem: object) -> Refusal:
        return Refusal(f"Row {self.number} of the {self.file} file: {problem}")


def class_key(header: str, classes: Sequence[str]) -> str:
    """A class's column is headed by its name, or by a short form of its diagnosis, such as MEL."""
    names = [header]
    with suppress(Refusal):
        names.append(diagnoses.class_name(diagnoses.selection(header)))
    found = next(filter(None, (matching(name, classes) for name in names)), None)
    return f"class {classes.index(found)}" if found and header_key(header) not in OWN_COLUMNS else ""


def read_split_table(
    data: bytes,
    value_column: str,
    file: str,
    *,
    optional: tuple[str, ...] = (),
    one_split: bool = False,
    classes: Sequence[str] = (),
) -> list[SplitRow]:
    """With `one_split`, the column `split` is optional too. The `classes` may have a column each."""
    check_file_size(len(data))
    required = {"image"} if one_split else {"split", "image"}
    by_class = [f"class {number}" for number in range(len(classes))]

    def keys_of(cells: Cells) -> list[str]:
        keys = [class_key(cell, classes) or header_key(cell) for cell in cells]
        names = [key for key in IMAGE_HEADERS if key in keys]
        return ["image" if "image" not in keys and key in names[:1] else key for key in keys]

    def score(cells: Cells) -> int:
        keys = set(keys_of(cells))
        return required <= keys and bool(
            (value_column in keys and len(classes) <= 2) or (classes and set(by_class) <= keys)
        )

    values = value_column if len(classes) <= 2 else f"one for each class ({'; '.join(classes)})"
    sheet = read_sheet(data, score, f"the columns {', '.join(sorted(required, reverse=True))} and {values}")
    if sheet.other_sheets:
        raise Refusal(f"The {file} file has {sheet.other_sheets + 1} such worksheets. Put all their rows on one.")
    keys = keys_of(sheet.header)
    wanted = [column for column in ("split", "image", value_column, *optional, *by_class) if column in keys]
    if repeated := [column for column in wanted if keys.count(column) > 1]:
        header = sheet.header[keys.index(repeated[0])]
        raise Refusal(f"Two columns of the {file} file are headed {header!r}. Remove or rename one.")
    used = [value_column] if value_column in keys and len(classes) <= 2 else by_class
    foreign = [
        cell
        for cell, key in zip(sheet.header, keys, strict=True)
        if key not in wanted and diagnoses.spelling(cell) in diagnoses.spellings()
    ]
    if foreign and used == by_class:
        raise Refusal(f"The column {foreign[0]} is for no class of this cohort. Remove it, or add it into a class's.")
    rows = []
    for row_number, cells in sheet.rows:
        found = {column: cells[keys.index(column)] for column in wanted}
        split = found.pop("split", "1")
        row = SplitRow(file, row_number, 0, found.pop("image"), [found[key] for key in used], found)
        if len(cells) > len(keys):
            raise row.error("it has more cells than the header. Is there an unquoted decimal comma?")
        try:
            if number(split) not in range(1, MOST_SPLITS + 1):
                raise Refusal(f"{split} is not a whole number from 1 to {MOST_SPLITS}.")
        except Refusal as refusal:
            raise row.error(f"column 'split': {refusal}") from None
        rows.append(replace(row, split=int(number(split))))
    if not rows:
        raise Refusal(f"The {file} file has no rows.")
    return rows


class ImageNames:
    """Finds images by issued code, and by source name for those who may see source names."""

    def __init__(self, images: Iterable[Image], *, by_source: bool) -> None:
        self.by_source = by_source
        self.known: dict[str, list[Image]] = defaultdict(list)
        for image in images:
            for key in {image.code.casefold(), *([image.name_key] if by_source else [])}:
                self.known[key].append(image)

    def named(self, text: str) -> list[Image]:
        return self.known.get(file_names.name_key(file_names.image_name(text)), [])

    def get(self, text: str) -> Image:
        found = self.named(text)
        if len(found) > 1:
            raise Refusal(f"several sites have an image named {text}. Use its issued code.")
        if not found:
            raise Refusal(f"no image has the {'name or code' if self.by_source else 'code'} {text[:100]!r}.")
        return found[0]

    def find(self, row: SplitRow) -> Image:
        try:
            return self.get(row.image)
        except Refusal as refusal:
            raise row.error(refusal) from None
