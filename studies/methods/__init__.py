"""Experiment methods. Each is one module that defines METHOD, and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from studies.methods.method import Method

# Loaded by name when needed, so that a worker imports only the libraries of the method at hand.
STARTABLE = {
    "color": "studies.methods.color",
    "border-selection": "studies.methods.border_selection",
    "segmentation": "studies.methods.segmentation",
    "milia": "studies.methods.milia",
    "embedding": "studies.methods.embedding",
}
UPLOADED = {"external": "studies.methods.external"}


def get(name: str) -> "Method":
    return import_module((STARTABLE | UPLOADED)[name]).METHOD
