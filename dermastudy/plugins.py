"""All that a plug-in may import from dermastudy. docs/plugins.md shows how to write one.

Importing this needs no study. In a program that has not set Django up, it does so with a home that lasts as long as
the program, so that a plug-in's own tests touch no real data.
"""

from dermastudy.standalone import set_up

set_up()

from pydantic import Field

from analysis.arrays import Mask, Rgb, pack, unpack
from analysis.borders.contract import check_segmenter
from analysis.borders.scene import NoBorder, Scene
from analysis.borders.segmenters import Segmenter
from analysis.measurements.meanings import Meaning, Measurements
from dermastudy.contract import check_method
from studies.core.errors import Refusal
from studies.formats.sections import Figure, Gallery, Note, Table
from studies.formats.table import from_rows
from studies.jobs.pipeline import Save, Stage, outputs
from studies.runs.classification import score_split
from studies.runs.classifier_report import single_score_sections
from studies.runs.context import RunContext, set_vector
from studies.runs.learner import Fitted, Learner, Lesion, Training, Unusable
from studies.runs.many_classes import save_class_scores
from studies.runs.measuring import classifier, fit_split, score_fits
from studies.runs.method import Method
from studies.runs.parameters import Parameters, Seed
from studies.runs.series import Column

__all__ = [
    "Column",
    "Field",
    "Figure",
    "Fitted",
    "Gallery",
    "Learner",
    "Lesion",
    "Mask",
    "Meaning",
    "Measurements",
    "Method",
    "NoBorder",
    "Note",
    "Parameters",
    "Refusal",
    "Rgb",
    "RunContext",
    "Save",
    "Scene",
    "Seed",
    "Segmenter",
    "Stage",
    "Table",
    "Training",
    "Unusable",
    "check_method",
    "check_segmenter",
    "classifier",
    "fit_split",
    "from_rows",
    "outputs",
    "pack",
    "save_class_scores",
    "score_fits",
    "score_split",
    "set_vector",
    "single_score_sections",
    "unpack",
]
