"""Every algorithm's border on images with expert masks, measured. `learned` never sees an image that it trained on."""

import multiprocessing
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from analysis.arrays import Floats, pixel_hash
from analysis.borders import learned
from analysis.borders.candidates import all_candidates
from analysis.borders.features import FEATURES
from analysis.borders.segmenters import BUILT_IN
from analysis.evaluation.overlap import overlap_scores
from training import dataset


@dataclass(frozen=True)
class Measured:
    features: Floats  # (images, algorithms, FEATURES), NaN where there is no border
    jaccard: Floats  # (images, algorithms)
    hashes: Sequence[str]


def measure(photo: Path, mask: Path, networks: Sequence[int]) -> tuple[Floats, Floats, str]:
    rgb, truth = dataset.read(photo, mask)
    out_of_fold = replace(BUILT_IN["learned"], find=partial(learned.learned, networks=networks))
    found = all_candidates(rgb, BUILT_IN | {"learned": out_of_fold}).values()
    features = [np.full(len(FEATURES), np.nan) if c.features is None else c.features for c in found]
    return np.array(features), np.array([overlap_scores(c.mask, truth)["jaccard"] for c in found]), pixel_hash(rgb)


def measure_all(jobs: Sequence[tuple[Path, Path, Sequence[int]]]) -> Measured:
    os.environ.update(OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    with multiprocessing.get_context("spawn").Pool() as pool:
        features, jaccard, hashes = zip(*pool.starmap(measure, jobs, chunksize=4), strict=True)
    return Measured(np.array(features), np.array(jaccard), hashes)


def measure_folder(folder: Path) -> Measured:
    names = dataset.names(folder)
    return measure_all(
        [
            (*dataset.paths(folder, name), [int(fold)])
            for name, fold in zip(names, dataset.folds(len(names)), strict=True)
        ]
    )
