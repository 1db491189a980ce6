"""Which column of a table holds what."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from studies.core import diagnoses
from studies.core.diagnoses import spelling
from studies.core.errors import Refusal
from studies.core.studies import site_key
from studies.formats import file_names
from studies.formats.sheets import Sheet
from studies.grading.forms.questions import Question
from studies.images import cells, columns, variables
from studies.images.columns import header_key, is_blank
from studies.images.variables import Catalog
from studies.intake.answer_columns import question_columns
from studies.intake.photo_columns import Photos, photo_columns
from studies.intake.public_sets import PublicSet, is_body_part, likely_headers, public_set
from studies.models import UploadItem
from studies.models.schemas import Recodes

Kind = UploadItem.Kind
KNOWN = {
    Kind.ROW: columns.ranks(columns.HEADERS),
    Kind.GRADE: columns.ranks(columns.GRADE_HEADERS),
    Kind.ANSWER: columns.ranks(columns.ANSWER_HEADERS),
    Kind.WITHDRAWAL: columns.ranks(columns.WITHDRAWAL_HEADERS),
}
LEVELS = [f"diagnosis{level}" for level in range(1, 6)]
# Ranks, which put these before the columns that a header alone gives.
MAPPED = -1000
OF_THE_SET = -500
MOST_NEW_SITES = 30
SURELY_FEW_SITES = 6
NO_CLINIC = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|yes|no|true|false")
COUNTS_OR_SIZES = {"mm", "mis", "nevi", "naevi", "melanomas", "df", "sk", "ak"}
NEITHER_MARKED = {"melanoma", "seborrheic keratosis"}  # in ISIC 2017, that is a nevus


@dataclass(frozen=True)
class Setting:
    """What reading a table depends on, besides its bytes."""

    column_map: Mapping[str, str] = field(default_factory=dict)
    catalog: Catalog = field(default_factory=variables.built_in)
    photos: Photos = field(default_factory=Photos)
    sites: Collection[str] | None = ()  # the keys of the study's; None if the upload is for one site
    recodes: Mapping[str, Recodes] = field(default_factory=dict)  # by a site's key, or under "" for any
    questions: Mapping[str, Question] | None = None  # of the round that answers go to, if any do
    takes_new_questions: bool = False


class Layout:
    def __init__(self, sheet: Sheet, kind: Kind, setting: Setting, file_name: str = "") -> None:
        self.sheet = sheet
        self.header = sheet.header
        self.setting = setting
        self.keys = [header_key(header) for header in sheet.header]
        self.variables = variables.editable(setting.catalog) if kind == Kind.ROW else {}
        self.public = public_set(sheet.header, file_name) if kind == Kind.ROW else PublicSet()
        self.known = self.known_headers(kind)
        self.fields: dict[str, list[int]] = defaultdict(list)
        self.marks: dict[int, str] = {}  # one-hot columns, and their diagnoses
        self.questions: dict[int, str] = {}
        self.new_questions: list[dict[str, Any]] = []
        self.free: list[int] = []
        self.notes: list[str] = []
        self.take_by_header()
        if kind == Kind.ROW:
            self.take_photos()
            self.check_sites()
            self.take_marks()
            self.take_likely()
        else:
            del self.fields["image"][1:]  # a second column of that sort names something else
        if kind == Kind.ANSWER:
            self.take_questions()

    def take_questions(self) -> None:
        asked = self.setting.questions or {}
        self.questions, self.new_questions = question_columns(
            self.sheet, self.free, asked, takes_new=self.setting.takes_new_questions
        )
        self.free = [index for index in self.free if index not in self.questions]
        self.notes += [f"{new['label']!r} is a new question, of the type {new['type']}." for new in self.new_questions]

    def known_headers(self, kind: Kind) -> dict[str, tuple[str, int]]:
        named = {header_key(name): (name, 0) for name in (*self.variables, *LEVELS)}
        of_the_set = enumerate(self.public.columns.items(), OF_THE_SET)
        known = named | KNOWN[kind] | {header_key(header): (name, rank) for rank, (header, name) in of_the_set}
        known |= {header_key(name): (name, 0) for name in self.variables.keys() - variables.built_in().keys()}
        return known | {header_key(header): (name, MAPPED) for header, name in self.setting.column_map.items()}

    def rank(self, index: int) -> int:
        return self.known.get(self.keys[index], ("", 0))[1]

    def take_by_header(self) -> None:
        for index in sorted(range(len(self.keys)), key=self.rank):
            key, header = self.keys[index], self.header[index]
            if key not in self.known:
                self.free.append(index)
            elif self.keys.count(key) > 1:
                raise Refusal(f"Two columns are headed {header!r}. Remove or rename one.")
            elif (name := self.known[key][0]) in {*columns.PARSERS, *self.variables, *LEVELS}:
                self.fields[name].append(index)

    def take_photos(self) -> None:
        stated = self.fields["image"]
        found = photo_columns(
            self.sheet,
            self.setting.photos,
            mapped=[index for index in stated if self.rank(index) < 0],
            headed=[index for index in stated if self.rank(index) >= 0],
            others=[*self.free, *(index for index in self.fields["site"] if self.rank(index) >= 0)],
            ids=[*self.fields["lesion"], *self.fields["patient"]],
        )
        if not found and (likely_ids := [i for i in self.free if likely_headers().get(self.keys[i]) == "patient"]):
            found = photo_columns(self.sheet, self.setting.photos, mapped=[], headed=[], others=[], ids=likely_ids)
        self.notes += [f"{self.header[index]!r} names the photos." for index in found if index not in stated]
        self.free = [index for index in self.free if index not in found or self.keys[index] in likely_headers()]
        self.fields["site"] = [index for index in self.fields["site"] if index not in found]
        self.fields["image"] = found

    def values(self, index: int) -> set[str]:
        return {cell for cell in set(self.sheet.column(index)) if not is_blank(cell)}

    def share(self, index: int, fits: Callable[[str], object]) -> float:
        """Of the column's distinct values."""
        values = self.values(index)
        return sum(bool(fits(value)) for value in values) / max(len(values), 1)

    def check_sites(self) -> None:
        """To a dermatologist, `site` is as likely to be a place on the body as a clinic."""
        has_groups = any(likely_headers().get(key) == "site" for key in self.keys)
        for index in [index for index in self.fields["site"] if self.rank(index) >= 0]:
            may_be_body = self.keys[index] == "site"
            if may_be_body and (self.share(index, is_body_part) > 0.5 or has_groups):
                self.fields["site"].remove(index)
                self.fields["body_site"].append(index)
                self.notes.append(f"{self.header[index]!r} is read as the body site.")
            elif not self.lists_clinics(index, may_be_body=may_be_body):
                self.fields["site"].remove(index)
                self.free.append(index)
                self.notes.append(
                    f"{self.header[index]!r} does not plainly list clinics, so it makes no sites. If it does list"
                    " them, map it to site."
                )

    def lists_clinics(self, index: int, *, may_be_body: bool) -> bool:
        if self.setting.sites is None:
            return True
        new = {site_key(value): value for value in self.values(index) if site_key(value) not in self.setting.sites}
        is_few = len(new) <= min(MOST_NEW_SITES, max(SURELY_FEW_SITES, len(self.sheet.rows) / 2))
        return is_few and not any(
            NO_CLINIC.fullmatch(key)
            or file_names.suffix(value) in file_names.PICTURES
            or (may_be_body and is_body_part(key))
            for key, value in new.items()
        )

    @property
    def states_diagnoses(self) -> bool:
        return any(self.fields[name] for name in ("diagnosis", *LEVELS))

    def take_marks(self) -> None:
        """Beside a column of diagnoses, one headed `Melanoma` is about something else, such as the family."""
        names = diagnoses.older_spellings() | {"unk": ""}
        names |= {spelling(header): diagnoses.resolve(name) for header, name in self.public.marks.items()}
        found = {index: spelling(self.header[index]) for index in self.free if spelling(self.header[index]) in names}
        answers = partial(cells.fits, columns.yes_or_no)
        found = {
            index: name for index, name in found.items() if self.share(index, answers) > 0.5 or not self.values(index)
        }
        if len(set(found.values()) - COUNTS_OR_SIZES) == 0 or self.states_diagnoses:
            return
        if len(found) == 1 or len({names[name] for name in found.values()}) < len(found):
            found = {index: name for index, name in found.items() if name not in COUNTS_OR_SIZES}
        self.marks = {index: names[name] for index, name in found.items()}
        self.free = [index for index in self.free if index not in found]
        if found and not self.public.name:
            self.notes.append(
                f"A yes under {' or '.join(repr(self.header[own]) for own in found)} gives the diagnosis."
            )

    def take_likely(self) -> None:
        likely = [
            (index, name) for key, name in likely_headers().items() for index in self.free if self.keys[index] == key
        ]
        if self.sheet.headless:
            likely = [(index, name) for name in ("diagnosis", "sex", "body_site") for index in self.free]
        for index, name in likely:
            is_given = self.fields[name] or (name == "diagnosis" and (self.marks or self.states_diagnoses))
            if not is_given and index in self.free and self.is_likely(index, name):
                self.free.remove(index)
                self.fields[name].append(index)
                self.notes.append(f"{self.header[index]!r} is read as {name.replace('_', ' ')}.")

    def is_likely(self, index: int, name: str) -> bool:
        if name == "site":
            return self.lists_clinics(index, may_be_body=False)
        if name in ("patient", "lesion"):  # one value throughout is the study's own id
            return len(self.values(index)) > 1 or self.keys[index] != "studyid"
        return self.share(index, is_body_part if name == "body_site" else partial(cells.fits, self.parser(name))) >= 0.5

    def parser(self, name: str) -> Callable[[str], Any]:
        return partial(cells.read, self.variables[name]) if name in self.variables else columns.PARSERS[name]

    @property
    def unknown(self) -> list[str]:
        return [self.header[index][:100] for index in sorted(self.free) if self.header[index]]

    @property
    def read_as(self) -> dict[str, str]:
        """For each column that is not unknown, its field."""
        found = {index: name for name, indexes in self.fields.items() for index in indexes}
        found |= dict.fromkeys(self.questions, "a question")
        found |= dict.fromkeys(self.marks, "a diagnosis's mark")
        known = (index for index in range(len(self.header)) if index not in self.free)
        return {self.header[index][:100]: found.get(index, "ignore") for index in known}
