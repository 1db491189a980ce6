"""CSV and xlsx files as rows of text under a header, however they were saved."""

import csv
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import charset_normalizer

from studies.core.errors import Refusal
from studies.formats import limits
from studies.formats.archives import ZIP_ERRORS, open_zip

HEADER_ROWS = 50
SEPARATORS = ",;\t|"
XLSX_BYTES = 2 * 10**9

Cells = list[str]

csv.field_size_limit(10**7)  # a tombstone lists all of a patient's images in one cell


@dataclass(frozen=True)
class Sheet:
    header: Cells
    rows: list[tuple[int, Cells]]  # each with its number as a spreadsheet shows it
    other_sheets: int = 0  # further worksheets that have a header too


class NoHeader(Refusal):
    def __init__(self, wanted: str, columns: Cells) -> None:
        super().__init__(f"No header row was found: the table needs {wanted}.")
        self.columns = columns


def read_sheet(data: bytes, score: Callable[[Cells], int], wanted: str) -> Sheet:
    """The header is the row near the top that `score` rates highest, under whichever separator or worksheet."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refusal("This is an old or password-protected Excel file. Save it as .xlsx or CSV.")
    is_xlsx = data.startswith(b"PK\x03\x04")
    readings = worksheets(data) if is_xlsx else separated(data)
    tops = [top_rows(reading()) for reading in readings]
    rated = [(score(cells), -which, -row) for which, top in enumerate(tops) for row, cells in enumerate(top)]
    best, which, row = max(rated, default=(0, 0, 0))
    if not best:
        raise NoHeader(wanted, max((cells for top in tops for cells in top), key=len, default=[]))
    header, rows = tops[-which][-row], list[tuple[int, Cells]]()
    try:
        for number, cells in islice(enumerate(map(tidy, readings[-which]()), 1), 1 - row, None):
            if cells and cells != header:
                rows.append((number, cells + [""] * (len(header) - len(cells))))
            if len(rows) > limits.TABLE_ROWS:
                raise Refusal(f"The table is over the limit of {limits.TABLE_ROWS:,} rows.")
    except csv.Error:
        raise Refusal(f"A quotation mark is unmatched after row {rows[-1][0] if rows else 1 - row}.") from None
    return Sheet(header, rows, len({which for rating, which, _ in rated if rating}) - 1 if is_xlsx else 0)


def top_rows(rows: Iterable[Cells]) -> list[Cells]:
    top = []
    try:
        for cells in islice(rows, HEADER_ROWS):
            top.append(tidy(cells))
    except csv.Error:
        pass  # the wrong separator, or damage that the full reading reports
    return top


def tidy(cells: Cells) -> Cells:
    """Without padding, trailing blanks, and the apostrophe that keeps text from being a formula."""
    tidied = [re.sub(r"^'(?=[=+\-@])", "", cell.replace("\0", "").strip()) for cell in cells[: limits.TABLE_COLUMNS]]
    while tidied and not tidied[-1]:
        tidied.pop()
    return tidied


def separated(data: bytes) -> list[Callable[[], Iterable[Cells]]]:
    matches = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)  # nearly any bytes are valid in it
    if match is None:
        raise Refusal("The text is not UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    text = str(match)

    def reading(separator: str) -> Callable[[], Iterable[Cells]]:
        return lambda: csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
        )

    return [reading(separator) for separator in SEPARATORS]


def worksheets(data: bytes) -> list[Callable[[], Iterable[Cells]]]:
    import openpyxl  # slow to import

    open_zip(io.BytesIO(data), XLSX_BYTES)
    damaged = (*ZIP_ERRORS, KeyError, OSError, ValueError, SyntaxError)
    message = "The file cannot be read as a workbook. Save it as .xlsx or CSV."
    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except damaged:
        raise Refusal(message) from None

    def reading(sheet: Any) -> Callable[[], Iterable[Cells]]:
        def rows() -> Iterator[Cells]:
            sheet.reset_dimensions()  # some programs record a wrong size
            try:
                yield from ([displayed(cell) for cell in row] for row in sheet.iter_rows())
            except damaged:
                raise Refusal(message) from None

        return rows

    return [reading(sheet) for sheet in workbook.worksheets]


def displayed(cell: Any) -> str:
    """As Excel shows it: 7 in the format 000 is the id 007."""
    value = cell.value
    if type(value) in (int, float) and float(value).is_integer():
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if value is None else str(value)


def cell_error(header: str, problem: object) -> Refusal:
    return Refusal(f"Column {header!r}: {problem}")


def number(text: str) -> float:
    """With a decimal point or comma. No column that we read has thousands, so a comma is never ambiguous."""
    if not re.fullmatch(
        r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e(\+?\d{1,2}|-\d{1,3}))?", text := text.replace("−", "-"), re.IGNORECASE
    ):
        raise Refusal(f"{text[:100]!r} is not a number.")
    return float(text.replace(",", "."))


def as_csv(sheet: Sheet) -> bytes:
    """The sheet alone, with each row at its own number."""
    text, rows = io.StringIO(), {1: sheet.header, **dict(sheet.rows)}
    csv.writer(text).writerows(rows.get(number, []) for number in range(1, max(rows) + 1))
    return text.getvalue().encode("utf-8-sig")
