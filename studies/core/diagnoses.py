"""Diagnoses as paths in ISIC's tree, such as `Benign:Benign melanocytic proliferations:Nevus`."""

import re
from collections.abc import Iterable
from functools import cache

from isic_metadata.diagnosis_hierarchical import DiagnosisEnum

from studies.core.errors import Refusal

MELANOMA = "Malignant:Malignant melanocytic proliferations (Melanoma)"
NEVUS = "Benign:Benign melanocytic proliferations:Nevus"
SHORT_NAMES = {MELANOMA: "Melanoma"}

# Spellings that the tree does not have, under the tree's name for them.
OLDER_SPELLINGS = {
    "Malignant melanocytic proliferations (Melanoma)": "melanoma, mel, mm, malignant melanoma, melanomas",
    "Melanoma Invasive": "invasive melanoma",
    "Melanoma in situ": "in situ melanoma, mis, lentigo maligna",
    "Nevus": "nevus, nv, naevus, nevi, naevi, melanocytic nevus, melanocytic naevus, common nevus, benign nevus",
    "Nevus, Atypical, Dysplastic, or Clark": "atypical nevus, dysplastic nevus, clark nevus, dysplastic naevus",
    "Benign epidermal proliferations": "bkl, benign keratosis",
    "Seborrheic keratosis": "seborrheic keratosis, sk, seborrhoeic keratosis",
    "Lichen planus like keratosis": "lichenoid keratosis, lplk",
    "Basal cell carcinoma": "basal cell carcinoma, bcc",
    "Squamous cell carcinoma, NOS": "squamous cell carcinoma, scc",
    "Solar or actinic keratosis": "actinic keratosis, ak",
    "Indeterminate epidermal proliferations": "akiec",
    "Dermatofibroma": "dermatofibroma, df",
    "Benign soft tissue proliferations - Vascular": "vasc, vascular lesion",
    "Hemangioma": "angioma",
    "Cafe au lait macule or patch": "cafe au lait macule",
    "Atypical intraepithelial melanocytic proliferation": "aimp",
    "Indeterminate melanocytic proliferations": "atypical melanocytic proliferation",
}


def spelling(text: str) -> str:
    """Text without its letter case and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


@cache
def tree() -> frozenset[str]:
    return frozenset(node.value for node in DiagnosisEnum)


@cache
def older_spellings() -> dict[str, str]:
    paths = {path.rpartition(":")[2]: path for path in tree()}
    return {word: paths[name] for name, words in OLDER_SPELLINGS.items() for word in words.split(", ")}


@cache
def spellings() -> dict[str, str]:
    deepest_first = sorted(tree(), key=lambda path: (-path.count(":"), path))
    names = {spelling(path.rpartition(":")[2]): path for path in deepest_first}
    return names | {spelling(path): path for path in deepest_first} | older_spellings()


def resolve(text: str) -> str:
    if path := spellings().get(spelling(text)):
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
