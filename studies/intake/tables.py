"""A table of details, grades or withdrawals as rows of known fields. Cells of unknown columns stop here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from studies.core import diagnoses
from studies.core.diagnoses import spelling
from studies.core.errors import Refusal
from studies.formats.sheets import Cells, Sheet, cell_error, read_sheet
from studies.images import columns, variables
from studies.images.cells import decoded, is_missing, read
from studies.images.columns import header_key, is_blank
from studies.images.variables import WORDING, Catalog
from studies.models import Upload, UploadItem

Kind = UploadItem.Kind
KNOWN = {
    Kind.ROW: columns.ranks(columns.HEADERS),
    Kind.GRADE: columns.ranks(columns.GRADE_HEADERS),
    Kind.WITHDRAWAL: columns.ranks(columns.WITHDRAWAL_HEADERS),
}
REQUIRED = {
    Kind.ROW: ("image",),
    Kind.GRADE: ("image", "method", "grader", "grade"),
    Kind.WITHDRAWAL: ("their_site", "withdrawal", "check"),
}
LEVELS = [f"diagnosis{level}" for level in range(1, 6)]
IDENTIFYING = ("image", "patient", "lesion", "site")


@dataclass(frozen=True)
class Row:
    number: int
    values: dict[str, Any]
    problem: str = ""


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    unknown_columns: list[str]
    kind: Kind  # of its rows
    sheet: Sheet


def kind_of(header: Cells) -> Kind:
    keys = set(map(header_key, header))
    if {"withdrawal", "fingerprints"} <= keys:
        return Kind.WITHDRAWAL
    return Kind.GRADE if {"grader", "grade"} <= keys else Kind.ROW


def upload_variables(upload: Upload) -> Catalog:
    return variables.catalog(upload.study, upload.new_variables)


def read_table(data: bytes, column_map: dict[str, str], catalog: Catalog | None = None) -> Table:
    catalog = variables.editable(catalog or variables.built_in())
    mapped = {header_key(header): (field, -1) for header, field in column_map.items()}
    known = KNOWN[Kind.GRADE] | KNOWN[Kind.ROW] | mapped

    def score(cells: Cells) -> int:
        fields = {known[key][0] for key in map(header_key, cells) if key in known}
        is_header = "image" in fields or kind_of(cells) == Kind.WITHDRAWAL
        return len(fields) * 1000 + len(cells) if is_header else 0

    sheet = read_sheet(data, score, "a column of image names, headed `image` for example")
    kind = kind_of(sheet.header)
    named = {header_key(name): (name, 0) for name in catalog} if kind == Kind.ROW else {}
    layout = Layout(sheet, named | KNOWN[kind] | mapped, catalog)
    rows = [layout.read(number, cells, REQUIRED[kind]) for number, cells in sheet.rows]
    return Table(rows, layout.unknown, kind, sheet)


class Layout:
    """Which column holds what."""

    def __init__(self, sheet: Sheet, known: dict[str, tuple[str, int]], catalog: Catalog) -> None:
        self.header, self.variables = sheet.header, catalog
        self.fields: dict[str, list[int]] = defaultdict(list)
        self.levels: dict[str, int] = {}
        self.marks: dict[int, str] = {}  # one-hot columns, and their diagnoses
        self.unknown: list[str] = []
        keys = [header_key(header) for header in sheet.header]
        for index in sorted(range(len(keys)), key=lambda index: known.get(keys[index], ("", 0))[1]):
            key, header = keys[index], sheet.header[index]
            if key in known:
                if keys.count(key) > 1:
                    raise Refusal(f"Two columns are headed {header!r}. Remove or rename one.")
                is_body = known[key] == ("site", 0) and names_body_parts(sheet, index)
                self.fields["body_site" if is_body else known[key][0]].append(index)
            elif key in LEVELS:
                self.levels[key] = index
            elif spelling(header) in diagnoses.older_spellings() or key == "unk":
                self.marks[index] = diagnoses.older_spellings().get(spelling(header), "")
            elif header:
                self.unknown.append(header[:100])
        for field in self.fields.keys() - columns.PARSERS.keys() - catalog.keys():  # ignored, or deleted since
            del self.fields[field]
        del self.fields["image"][1:]  # a second column of that sort names something else

    def read(self, number: int, cells: Cells, required: tuple[str, ...]) -> Row:
        values: dict[str, Any] = {}
        try:
            self.fill(values, IDENTIFYING, cells)  # first, so that erasure can tell whose a refused row is
            if path := self.path_in_tree(cells):
                values["diagnosis"] = path
            self.fill(values, self.fields, cells)
            if path := self.marked_diagnosis(cells):
                values.setdefault("diagnosis", path)
            self.set_apart(values, cells)
            if len(cells) > len(self.header):
                raise Refusal("The row has more cells than the header. Is there an unquoted comma, as in 4,5?")
            if missing := [field for field in required if field not in values]:
                raise Refusal(f"The row has no {missing[0]}.")
        except Refusal as refusal:
            return Row(number, values, str(refusal))
        return Row(number, values)

    def fill(self, values: dict[str, Any], fields: Iterable[str], cells: Cells) -> None:
        for field in fields:
            if (index := self.first_filled(field, cells)) is not None and field not in values:
                variable = self.variables.get(field)
                values[field] = self.parse(
                    partial(read, variable) if variable else columns.PARSERS[field], cells, index
                )

    def first_filled(self, field: str, cells: Cells) -> int | None:
        is_empty = partial(is_missing, self.variables[field]) if field in self.variables else is_blank
        return next((index for index in self.fields.get(field, ()) if not is_empty(cells[index])), None)

    def set_apart(self, values: dict[str, Any], cells: Cells) -> None:
        """Moves what has no column of its own to `values["values"]`, with the diagnosis in the clinic's words."""
        own = {
            name: values.pop(name)
            for name in list(values)
            if name in self.variables and not self.variables[name].column
        }
        if (index := self.first_filled("diagnosis", cells)) is not None and not self.path_in_tree(cells):
            own.setdefault(WORDING, decoded(self.variables["diagnosis"], cells[index]))
        if own:
            values["values"] = own

    def parse(self, parser: Any, cells: Cells, index: int) -> Any:
        try:
            return parser(cells[index])
        except Refusal as refusal:
            raise cell_error(self.header[index], refusal) from None

    def path_in_tree(self, cells: Cells) -> str:
        """From `diagnosis_1` and so on: as deep as our copy of the tree goes."""
        filled = [index for _, index in sorted(self.levels.items()) if not is_blank(cells[index])]
        for depth in range(len(filled), 1, -1):
            if path := diagnoses.spellings().get(spelling(" ".join(cells[index] for index in filled[:depth]))):
                return path
        return self.parse(diagnoses.resolve, cells, filled[-1]) if filled else ""

    def marked_diagnosis(self, cells: Cells) -> str:
        answers = {i: self.parse(columns.yes_or_no, cells, i) for i in self.marks if not is_blank(cells[i])}
        marked = [index for index, answer in answers.items() if answer]
        if len(marked) > 1:
            raise Refusal(f"Both {self.header[marked[0]]!r} and {self.header[marked[1]]!r} are marked.")
        if marked:
            return self.marks[marked[0]]
        isic_2017 = {spelling(self.header[index]) for index in self.marks} == {"melanoma", "seborrheic keratosis"}
        return diagnoses.NEVUS if isic_2017 and len(answers) == 2 else ""


def names_body_parts(sheet: Sheet, index: int) -> bool:
    """To a dermatologist, `site` is as likely to be a place on the body as a clinic."""
    values = {spelling(cells[index]) for _, cells in sheet.rows} - columns.BLANKS
    return sum(bool(columns.BODY_WORDS.search(value)) for value in values) * 2 > len(values)
