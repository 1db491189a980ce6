"""What the columns of a table of readers' answers ask, where the round has no such question yet."""

import re
from collections import Counter
from functools import partial
from typing import Any

from studies.core import diagnoses
from studies.grading.forms.questions import OWN_COLUMNS, Question
from studies.grading.forms.values import read_text
from studies.images.cells import fits

NO_QUESTION = {*OWN_COLUMNS, "truth", "site", "patient", "lesion", "name", "date"}
NO_QUESTION |= {"age", "sex", "body_site", "id"}
ABSTENTION = re.compile(r"\?+|unsure|uncertain|not sure|(don.?t|do not) know|(cannot|can.?t)( \w+)?", re.IGNORECASE)
MOST_CHOICES = 20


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
        names = sorted({diagnoses.spelled(path) for path in paths})
        return about | {"type": "diagnosis", "choices": [{"value": own} for own in names]}
    if len(distinct) <= min(MOST_CHOICES, len(cells) / 2) and all(
        len(text) <= 60 and text.isprintable() for text in distinct
    ):
        return about | {"type": "choice", "choices": [as_choice(own) for own in sorted(distinct)]}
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
