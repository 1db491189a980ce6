"""A table of details, grades or withdrawals as rows of known fields. Cells of unknown columns stop here."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from studies.core import diagnoses
from studies.core.diagnoses import spelling
from studies.core.errors import Refusal
from studies.core.studies import site_key
from studies.formats import file_names
from studies.formats.sheets import Cells, NoHeader, Sheet, cell_error, check_intact, read_sheet
from studies.images import columns
from studies.images.cells import decoded, is_missing
from studies.images.columns import header_key, is_blank
from studies.images.variables import WORDING
from studies.intake.layouts import KNOWN, LEVELS, NEITHER_MARKED, OF_THE_SET, Layout, Setting
from studies.intake.photo_columns import is_a_row
from studies.intake.public_sets import image_type, likely_headers
from studies.models import UploadItem

Kind = UploadItem.Kind
REQUIRED = {
    Kind.ROW: (),
    Kind.GRADE: ("image", "method", "grader", "grade"),
    Kind.ANSWER: ("image", "grader"),
    Kind.WITHDRAWAL: ("their_site", "withdrawal", "check"),
}
IDS = ("site", "patient", "lesion")
REDCAP_INSTRUMENT = ("repeatinstrument", "redcaprepeatinstrument")
LESION_NUMBER = re.compile(r"[^\W\d]{0,7}[ _#-]?0*(\d{1,2})|([a-f])", re.IGNORECASE)


class NothingNamed(NoHeader):
    def __init__(self, header: Cells) -> None:
        listed = ", ".join(repr(cell[:40]) for cell in header[:30] if cell)
        Refusal.__init__(
            self,
            f"No column of image names was found, nor one of patients or lesions. The columns are: {listed}."
            " Send the table with its photos, or say which column names them (--map COLUMN=image).",
        )
        self.columns = header


@dataclass
class Row:
    number: int
    values: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    bad_values: dict[str, str] = field(default_factory=dict)

    @property
    def problem(self) -> str:
        return " ".join(self.problems)


@dataclass(frozen=True)
class Table:
    rows: list[Row]  # one for each photo of each row
    kind: Kind  # of its rows
    layout: Layout

    @property
    def sheet(self) -> Sheet:
        return self.layout.sheet

    @property
    def unknown_columns(self) -> list[str]:
        return self.layout.unknown


def kind_of(header: Cells, setting: Setting) -> Kind:
    keys = set(map(header_key, header))
    if {"withdrawal", "fingerprints"} <= keys:
        return Kind.WITHDRAWAL
    has_readers = any(KNOWN[Kind.ANSWER].get(key, ("",))[0] == "grader" for key in keys)
    if setting.questions is not None and (has_readers or "grader" in setting.column_map.values()):
        return Kind.ANSWER
    return Kind.GRADE if {"grader", "grade"} <= keys else Kind.ROW


def find_sheet(data: bytes, setting: Setting) -> Sheet:
    """The header is the row with the most known names, or else the first of the widest."""
    kinds = [own for kind, own in KNOWN.items() if kind != Kind.ANSWER or setting.questions is not None]
    known = {key: name for own in kinds for key, (name, _) in own.items()} | likely_headers()
    known |= {header_key(header): f"mapped {header}" for header in setting.column_map}

    def count_known(cells: Cells) -> int:
        return len({known[key] for key in map(header_key, cells) if key in known})

    def score(cells: Cells) -> int:
        names_a_file = any(file_names.suffix(cell) in file_names.PICTURES for cell in cells)
        is_title = len(cells) == 1 and known.get(header_key(cells[0])) != "image"
        return (0 if names_a_file or is_title else count_known(cells) * 1000) + len(cells)

    sheet = read_sheet(data, score, "a column of image names, headed `image` for example")
    is_headless = score(sheet.header) < 1000 and is_a_row(sheet.header, sheet, setting.photos)
    return sheet.without_header() if is_headless else sheet


def read_table(data: bytes, setting: Setting, file_name: str = "") -> Table:
    sheet = find_sheet(data, setting)
    kind = kind_of(sheet.header, setting)
    layout = Layout(sheet, kind, setting, file_name)
    if kind == Kind.ROW and not any(layout.fields[name] for name in ("image", "patient", "lesion")):
        raise NothingNamed(sheet.header)
    reader = RowReader(layout, kind)
    rows = [row for number, cells in sheet.rows for row in reader.read(number, cells)]
    if layout.public.lesions_in_patient or numbers_lesions_anew(rows):
        for row in rows:
            if "patient" in row.values and "lesion" in row.values:
                row.values["lesion_in_patient"] = True
    return Table(rows, kind, layout)


def numbers_lesions_anew(rows: list[Row]) -> bool:
    """Whether each patient's lesions are 1, 2, 3 or A, B, C."""
    numbers = defaultdict(set)
    for values in (row.values for row in rows if "patient" in row.values and "lesion" in row.values):
        if (found := LESION_NUMBER.fullmatch(values["lesion"])) is None:
            return False
        numbers[values["patient"].casefold()].add(int(found[1]) if found[1] else int(found[2], 16) - 9)
    firsts = [min(own) for own in numbers.values()]
    return bool(firsts) and (max(firsts) <= 3 or firsts.count(1) * 2 >= len(firsts))


def listed_files(cell: str) -> list[str]:
    """`a.jpg; b.jpg` is two photos."""
    parts = [part.strip() for part in re.split(r"[;,|\n]", cell) if part.strip()]
    return parts if len(parts) > 1 and all(file_names.suffix(own) in file_names.PICTURES for own in parts) else [cell]


class RowReader:
    def __init__(self, layout: Layout, kind: Kind) -> None:
        self.layout = layout
        self.kind = kind
        self.header = layout.header
        self.variables = layout.variables
        self.fields = {name: own for name, own in layout.fields.items() if own and name not in ("image", *LEVELS)}
        self.levels = [index for level in LEVELS for index in layout.fields[level][:1]]
        self.parsers = {name: layout.parser(name) for name in (*self.fields, "image")}
        self.instrument = next((index for index, key in enumerate(layout.keys) if key in REDCAP_INSTRUMENT), None)
        meanings = {header_key(header): own for header, own in layout.public.cells.items()}
        self.meanings = {index: meanings[key] for index, key in enumerate(layout.keys) if key in meanings}

    def read(self, number: int, cells: Cells) -> Iterator[Row]:
        row, cells = Row(number), list(cells)
        for index, meanings in self.meanings.items():
            cells[index] = meanings.get(cells[index].lower().removesuffix(".0"), cells[index])
        for name in IDS:
            self.fill(row, name, cells)
        if path := self.path_in_tree(row, cells):
            row.values["diagnosis"] = path
        for name in self.fields:
            if name not in IDS and name not in row.values:
                self.fill(row, name, cells)
        if path := self.marked_diagnosis(row, cells):
            row.values["diagnosis"] = path
        if self.kind == Kind.ANSWER:
            row.values["answers"] = {name: cells[i] for i, name in self.layout.questions.items() if cells[i]}
        self.set_apart(row)
        if len(cells) > len(self.header):
            row.problems.append("The row has more cells than the header. Is there an unquoted comma, as in 4,5?")
        for own in self.for_each_photo(row, cells):
            if not own.problems and (missing := [name for name in REQUIRED[self.kind] if name not in own.values]):
                own.problems.append(f"The row has no {missing[0]}.")
            yield own

    def fill(self, row: Row, name: str, cells: Cells) -> None:
        """From the first of the field's columns that is filled in."""
        variable = self.variables.get(name)
        recodes = self.recodes(row).get(name, {})
        texts = {index: recodes.get(cells[index].casefold(), cells[index]) for index in self.fields.get(name, ())}
        filled = [i for i, text in texts.items() if not (is_missing(variable, text) if variable else is_blank(text))]
        if not filled:
            if variable and any(spelling(text) in columns.UNKNOWN for text in texts.values()):
                row.values.setdefault("cleared", []).append(name)
            return
        index = filled[0]
        if name == "diagnosis" and variable:
            if not any(cells[own] for own in self.fields.get(WORDING, ())):
                row.values[WORDING] = decoded(variable, cells[index])[:2000]
            if OF_THE_SET <= self.layout.rank(index) < 0:
                index = next((own for own in filled if diagnoses.find(texts[own])), index)
        if (value := self.parse(row, self.parsers[name], texts[index], index)) is not None:
            row.values[name] = value
        elif variable and not variable.identifying and not cells[index].startswith("#"):
            row.bad_values[name] = cells[index][:200]

    def recodes(self, row: Row) -> dict[str, dict[str, str]]:
        recodes = self.layout.setting.recodes
        return recodes.get(site_key(row.values.get("site", "")), recodes.get("", {}))

    def parse(self, row: Row, parser: Callable[[str], Any], text: str, index: int) -> Any:
        try:
            check_intact(text)
            return parser(text)
        except Refusal as refusal:
            row.problems.append(str(cell_error(self.header[index], refusal)))
            return None

    def set_apart(self, row: Row) -> None:
        """Moves what has no column of its own to `values["values"]`."""
        values = row.values
        if "diagnosis" in values:
            if self.layout.public.coarse:
                values |= {"coarse": True}
            if "diagnosis" in values.get("cleared", ()):
                values["cleared"].remove("diagnosis")
        apart = [name for name in values if name in self.variables and not self.variables[name].column]
        if own := self.layout.public.every_row | {name: values.pop(name) for name in apart}:
            values["values"] = own

    def path_in_tree(self, row: Row, cells: Cells) -> str:
        """From `diagnosis_1` and so on: as deep as our copy of the tree goes."""
        filled = [index for index in self.levels if not is_blank(cells[index])]
        for depth in range(len(filled), 1, -1):
            if path := diagnoses.spellings().get(spelling(" ".join(cells[index] for index in filled[:depth]))):
                return path
        return self.parse(row, diagnoses.resolve, cells[filled[-1]], filled[-1]) if filled else ""

    def marked_diagnosis(self, row: Row, cells: Cells) -> str:
        marks = self.layout.marks
        answers = {i: self.parse(row, columns.yes_or_no, cells[i], i) for i in marks if not is_blank(cells[i])}
        marked = [index for index, answer in answers.items() if answer]
        if len(marked) > 1:
            row.problems.append(f"Both {self.header[marked[0]]!r} and {self.header[marked[1]]!r} are marked.")
        if marked:
            return marks[marked[0]]
        is_isic_2017 = len(answers) == 2 and {spelling(self.header[index]) for index in marks} == NEITHER_MARKED
        return diagnoses.NEVUS if is_isic_2017 else ""

    def for_each_photo(self, row: Row, cells: Cells) -> Iterator[Row]:
        """The photos of one row show one lesion."""
        named: dict[str, tuple[str, int]] = {}
        for index in self.layout.fields["image"]:
            for part in listed_files(cells[index]):
                if not is_blank(part) and (text := self.parse(row, self.parsers["image"], part, index)):
                    named.setdefault(self.layout.setting.photos.key_in(text), (text, index))
        if not named:
            yield from self.without_photo(row, cells)
        elif len(named) > 1:
            row.values.setdefault("lesion", file_names.image_name(next(iter(named.values()))[0])[:200])
        for text, index in named.values():
            values: dict[str, Any] = row.values | {"image": text}
            if self.kind == Kind.ROW and (kind := image_type(self.header[index])):
                values["values"] = {"image_type": kind} | values.get("values", {})
            yield replace(row, values=values)

    def without_photo(self, row: Row, cells: Cells) -> Iterator[Row]:
        """It is about a patient or a lesion if its table has no photos, or if it is a REDCap record's own."""
        has_id = "patient" in row.values or "lesion" in row.values
        is_records_own = self.instrument is not None and not cells[self.instrument]
        is_keyed = has_id and (is_records_own or not self.layout.fields["image"])
        if self.kind == Kind.ROW and not is_keyed and not row.problems:
            if self.instrument is not None and row.values.keys() <= set(IDS):
                return  # of an instrument whose columns are not stored
            row.problems.append(f"The row has no {'image' if self.layout.fields['image'] else 'patient or lesion id'}.")
        yield row
