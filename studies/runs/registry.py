"""Experiment methods. Each is one module that defines METHOD, and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from studies.runs.method import Method

# Loaded by name when needed, so that a worker imports only the libraries of the method at hand.
STARTABLE = {
    "color": "studies.methods.color.method",
    "border-selection": "studies.methods.border_selection.method",
    "segmentation": "studies.methods.segmentation.method",
    "milia": "studies.methods.milia.method",
    "embedding": "studies.methods.embedding.method",
}
UPLOADED = {"external": "studies.methods.external.method"}


def get(name: str) -> "Method":
    return import_module((STARTABLE | UPLOADED)[name]).METHOD
