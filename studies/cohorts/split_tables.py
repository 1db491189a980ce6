"""Tables with a row per split and image: a cohort's splits, and an outside model's scores."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from studies.core.errors import Refusal
from studies.formats import file_names
from studies.formats.archives import check_file_size
from studies.formats.sheets import Cells, number, read_sheet
from studies.images.columns import header_key
from studies.models import Image

MOST_SPLITS = 100


@dataclass(frozen=True)
class SplitRow:
    file: str
    number: int
    split: int
    image: str
    value: str
    others: dict[str, str]  # the optional columns that the file has

    def error(self, problem: object) -> Refusal:
        return Refusal(f"Row {self.number} of the {self.file} file: {problem}")


def read_split_table(
    data: bytes, value_column: str, file: str, *, optional: tuple[str, ...] = (), one_split: bool = False
) -> list[SplitRow]:
    """With `one_split`, the column `split` is optional too."""
    check_file_size(len(data))
    required = ("image", value_column) if one_split else ("split", "image", value_column)

    def score(cells: Cells) -> int:
        return set(required) <= set(map(header_key, cells))

    sheet = read_sheet(data, score, f"the columns {', '.join(required[:-1])} and {value_column}")
    keys = [header_key(header) for header in sheet.header]
    wanted = [column for column in ("split", "image", value_column, *optional) if column in keys]
    if repeated := [column for column in wanted if keys.count(column) > 1]:
        raise Refusal(f"Two columns of the {file} file are headed {repeated[0]!r}. Remove or rename one.")
    rows = []
    for row_number, cells in sheet.rows:
        found = {column: cells[keys.index(column)] for column in wanted}
        split = found.pop("split", "1")
        row = SplitRow(file, row_number, 0, found.pop("image"), found.pop(value_column), found)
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

    def get(self, text: str) -> Image:
        found = self.known.get(file_names.name_key(file_names.image_name(text)), [])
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
