"""Diagnoses as paths in ISIC's tree, such as `Benign:Benign melanocytic proliferations:Nevus`."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from isic_metadata.diagnosis_hierarchical import DiagnosisEnum

from studies.core.errors import Refusal

MELANOMA = "Malignant:Malignant melanocytic proliferations (Melanoma)"
NEVUS = "Benign:Benign melanocytic proliferations:Nevus"
SHORT_NAMES = {MELANOMA: "Melanoma"}

DOUBT = re.compile(r"[?¿~±≠¬!]|\(\s*[-–−]\s*\)|\+\s*/\s*-|^[-–−]|[-–−]$")


def spelling(text: str) -> str:
    """Text without its letter case and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


@cache
def tree() -> frozenset[str]:
    return frozenset(node.value for node in DiagnosisEnum)


@cache
def listed_spellings() -> dict[str, dict[str, str]]:
    """By where they come from."""
    paths = {path.rpartition(":")[2]: path for path in tree()}
    sources = tomllib.loads((files("studies.core") / "diagnoses.toml").read_text("utf-8"))
    return {
        source: {spelling(text): paths[name] for name, texts in names.items() for text in texts}
        for source, names in sources.items()
    }


def older_spellings() -> dict[str, str]:
    return listed_spellings()["common"]


@cache
def spellings() -> dict[str, str]:
    deepest_first = sorted(tree(), key=lambda path: (-path.count(":"), path))
    found = {spelling(path.rpartition(":")[2]): path for path in deepest_first}
    found |= {spelling(path): path for path in deepest_first}
    return found | {text: path for own in listed_spellings().values() for text, path in own.items()}


def words_of(text: str) -> str:
    """`dermal naevi` has the words of `Nevus, NOS, Dermal`."""
    words = re.sub(r"\bna?ev(us|i)\b", "nevus", spelling(text)).split()
    return " ".join(sorted(word for word in words if word != "nos"))


@cache
def by_words() -> dict[str, str]:
    return {words_of(text): path for text, path in spellings().items() if not re.search(r"\d", text)}


def check_certain(text: str) -> None:
    """Punctuation does not count otherwise, but a question mark or a minus changes the meaning."""
    if DOUBT.search(text):
        raise Refusal(f"{text[:100]!r} is in doubt or negated. Settle it, or leave the cell blank.")


def find(text: str) -> str:
    """Its path, or nothing."""
    return "" if DOUBT.search(text) else spellings().get(spelling(text)) or by_words().get(words_of(text), "")


def resolve(text: str) -> str:
    check_certain(text)
    if path := find(text):
        return path
    raise Refusal(f"{text[:100]!r} is not a diagnosis in ISIC's tree. Use a name such as melanoma, nevus or bcc.")


def resolve_class(terms: Iterable[str]) -> list[str]:
    """The subtrees that make up a cohort's class."""
    paths = {resolve(term) for term in terms}
    if (scc := spellings()["scc"]) in paths:  # the tree has no one node for it
        paths |= {path for path in tree() if path.startswith(scc.removesuffix(", NOS")) and path.count(":") == 2}
    return sorted(paths)


def within(path: str, ancestor: str) -> bool:
    return f"{path}:".startswith(f"{ancestor}:")


def has_keratoses(paths: str) -> bool:
    """Whether a class, stored as paths joined by `|`, takes in seborrheic keratoses or some of them."""
    keratosis = resolve("seborrheic keratosis")
    return any(within(keratosis, path) or within(path, keratosis) for path in paths.split("|"))


def name(path: str) -> str:
    return SHORT_NAMES.get(path, path.rpartition(":")[2])


def class_name(paths: str) -> str:
    """For a class stored as paths joined by `|`."""
    return " or ".join(name(path) for path in paths.split("|"))


def spelled(path: str) -> str:
    """The shortest text that resolves to the path."""
    return name(path) if spellings().get(spelling(name(path))) == path else path


def suggestions(paths: Iterable[str]) -> list[str]:
    """The names of these diagnoses, and of all that they fall under."""
    parts = [path.split(":") for path in paths if path]
    return sorted({spelled(":".join(own[:depth])) for own in parts for depth in range(1, len(own) + 1)})
