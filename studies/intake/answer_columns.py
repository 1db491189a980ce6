"""Which question each column of a table of readers' answers is for, and what a new one seems to ask."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from studies.core import diagnoses
from studies.core.errors import Refusal
from studies.formats.sheets import Sheet
from studies.grading.forms.questions import CALLS, NONE, OWN_COLUMNS, Question
from studies.grading.forms.values import read_text
from studies.images.cells import fits
from studies.images.columns import header_key, is_blank
from studies.images.definitions import name_for
from studies.images.variables import in_natural_order

NO_QUESTION = {*OWN_COLUMNS, "truth", "site", "patient", "lesion", "name", "date"}
NO_QUESTION |= {"age", "sex", "body_site", "id"}
ABSTENTION = re.compile(r"\?+|unsure|uncertain|not sure|(don.?t|do not) know|(cannot|can.?t)( \w+)?", re.IGNORECASE)
CONFIDENCE = re.compile(r"confiden|certain|(^|_)(conf|sure|sureness)($|_)")
MOST_CHOICES = 20
PURPOSE = "purpose"  # in our own table of answers


def is_missing(answer: str) -> bool:
    """“None” is an answer."""
    return is_blank(answer) and answer.casefold() != NONE


def question_columns(
    sheet: Sheet, free: list[int], asked: Mapping[str, Question], *, takes_new: bool
) -> tuple[dict[int, str], list[dict[str, Any]]]:
    """Of the `free` columns, those that answer a question, each with its name; and the questions that are new."""
    known = {header_key(text): name for name, own in asked.items() for text in (own.label, name)}
    columns: dict[int, str] = {}
    new_questions = []
    for index in (index for index in free if sheet.header[index]):
        header = sheet.header[index]
        name = known.get(header_key(header))
        filled = [cell for cell in sheet.column(index) if not is_missing(cell)]
        if name is None and takes_new and (new := likely_question(name_for(header), header, filled)):
            new_questions.append(new)
            name = new["name"]
        if name in columns.values():
            raise Refusal(f"Two columns answer {name}. Remove or rename one.")
        if name or header_key(header) == PURPOSE:
            columns[index] = name or PURPOSE
    kinds = {name: question.type for name, question in asked.items()}
    kinds |= {question["name"]: question["type"] for question in new_questions}
    for question in new_questions:
        if question["type"] == "number" and CONFIDENCE.search(question["name"]) and (call := the_call(kinds)):
            question["confidence_in"] = call
    return columns, new_questions


def the_call(kinds: Mapping[str, str]) -> str:
    """Name the question that a column of confidence is about: the first diagnosis, or else the first other call."""
    return next((name for wanted in CALLS for name, kind in kinds.items() if kind == wanted), "")


def as_choice(text: str) -> dict[str, Any]:
    return {"value": text} | ({"abstains": True} if ABSTENTION.fullmatch(text) else {})


def fitting_share(question: Question, cells: list[str]) -> float:
    return sum(count for text, count in Counter(cells).items() if fits(partial(read_text, question), text)) / len(cells)


def likely_question(name: str, header: str, cells: list[str]) -> dict[str, Any] | None:
    """By most of its cells. Free text is not taken, since it may name a patient."""
    if name in NO_QUESTION or name.endswith("_id") or not cells:
        return None
    about = {"name": name, "label": " ".join(header.split())[:200], "required": False}
    distinct = list({text.casefold(): text for text in reversed(cells)}.values())
    kinds = ("yes-no",) if set(distinct) <= {"0", "1"} else ("number", "yes-no")
    shares = {kind: fitting_share(Question.model_validate(about | {"type": kind}), cells) for kind in kinds}
    likeliest = max(shares, key=shares.__getitem__)
    if shares[likeliest] >= 0.9:
        return about | {"type": likeliest}
    if all(paths := [diagnoses.find(text) for text in distinct[:200]]) and len(set(paths)) <= 50 >= len(distinct) / 4:
        is_any_scc = [len(diagnoses.subtrees(text)) > 1 for text in distinct[:200]]
        pairs = zip(paths, is_any_scc, strict=True)
        names = sorted({diagnoses.SCC if is_wide else diagnoses.spelled(path) for path, is_wide in pairs})
        return about | {"type": "diagnosis", "choices": [{"value": own} for own in names]}
    if len(distinct) <= min(MOST_CHOICES, len(cells) / 2) and all(
        len(text) <= 60 and text.isprintable() for text in distinct
    ):
        return about | {"type": "choice", "choices": [as_choice(own) for own in in_natural_order(distinct)]}
    return about | {"type": likeliest} if shares[likeliest] > 0.5 else None


def joined_questions(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Several tables may ask one question, each with some of its choices."""
    joined: dict[str, dict[str, Any]] = {}
    for question in found:
        first = joined.setdefault(question["name"], question)
        if first["type"] == question["type"] and "choices" in first:
            choices = {own["value"].casefold(): own for own in (*question["choices"], *first["choices"])}
            first["choices"] = [choices[key] for key in sorted(choices)][:50]
        elif {first["type"], question["type"]} == {"yes-no", "number"}:
            first["type"] = "number"
    return list(joined.values())
