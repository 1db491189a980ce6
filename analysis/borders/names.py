"""The names of the built-in algorithms, and of the images that trained them. Cheap to import."""

from functools import cache
from importlib.resources import files

PAPER = (*(f"gac-{number}" for number in range(1, 8)), "histo-1", "histo-2", "huang", "li", "shanbhag", "pct")
BASELINES = ("otsu", "region-growing", "chan-vese")
ALGORITHMS = (*PAPER, "rag", *BASELINES, "learned")
VERSION = "1"  # raise it when a change to a segmenter or to the features changes results

MODELS = files("analysis.borders") / "models"


@cache
def training_images() -> frozenset[str]:
    """Each one's name and pixel hash."""
    return frozenset((MODELS / "training-images.txt").read_text().lower().split())


def trained_on(name: str, pixel_hash: str) -> bool:
    return not training_images().isdisjoint((name.lower().removesuffix("_downsampled"), pixel_hash[:16]))
