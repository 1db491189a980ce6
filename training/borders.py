"""Rebuilds everything in analysis/borders/models/: `python -m training.borders FOLDER`.

FOLDER holds `images/NAME.jpg` and `masks/NAME_segmentation.png`. Only CC0 images may go into shipped weights.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from analysis.borders.forest import fit_overlap_forest
from analysis.borders.segmenters import BUILT_IN
from analysis.borders.selector import Selector
from analysis.borders.shipped import MODELS
from training import dataset
from training.candidates import measure_folder

STORED_SIDE = 192


def train_networks(folder: Path, steps: int, output: Path) -> None:
    from training import network  # PyTorch is needed for this step only

    images, masks, size = [], [], (STORED_SIDE, STORED_SIDE)
    for name in dataset.names(folder):
        rgb, mask = dataset.load(folder, name)
        images.append(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
        masks.append(cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.5)
    for fold in range(dataset.FOLDS):
        kept = np.flatnonzero(dataset.folds(len(images)) != fold)
        fitted = network.train([images[i] for i in kept], [masks[i] for i in kept], steps=steps, seed=fold)
        network.export(fitted, output / f"learned-{fold}.onnx")
        print(f"Trained network {fold + 1} of {dataset.FOLDS}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--keep-networks", action="store_true", help="rebuild only the selector and the list of images")
    options, output = parser.parse_args(), Path(str(MODELS))
    cv2.setNumThreads(1)
    if not options.keep_networks:
        train_networks(options.folder, options.steps, output)
    measured = measure_folder(options.folder)
    found = ~np.isnan(measured.features[..., 0])
    forest = fit_overlap_forest(measured.features[found], measured.jaccard[found])
    (output / "selector.npz").write_bytes(Selector.from_forest(forest, list(BUILT_IN)).to_bytes())
    lines = (
        f"{name} {digest[:16]}\n" for name, digest in zip(dataset.names(options.folder), measured.hashes, strict=True)
    )
    (output / "training-images.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
