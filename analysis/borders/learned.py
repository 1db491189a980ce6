"""The `learned` segmenter: small U-Nets, one per training fold, run by OpenCV and averaged."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from analysis.arrays import Floats, Mask, Rgb
from analysis.borders.scene import NoBorder, Scene, fill_holes
from analysis.borders.shipped import MODELS

SIDE = 128
NETWORKS = (0, 1, 2, 3)


def network_input(rgb: Rgb) -> Floats:
    """(6, SIDE, SIDE) float32: the colors, and the colors relative to the image's own mean and spread."""
    light = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    mean, spread = cv2.meanStdDev(light)
    planes = light.transpose(2, 0, 1)
    relative = (planes - mean[:, None]) / (spread.mean() + 0.02)
    return np.concatenate([(planes - 0.6) * 4, relative]).astype(np.float32)


@cache
def network(number: int) -> cv2.dnn.Net:
    return cv2.dnn.readNetFromONNX(np.frombuffer((MODELS / f"learned-{number}.onnx").read_bytes(), np.uint8))


def lesion_probability(scene: Scene, networks: Sequence[int]) -> Floats:
    """In the frame of `scene.small`. Each network sees the image in four mirrorings."""
    planes, maps = network_input(scene.rgb), []
    for number in networks:
        for axes in ((), (-1,), (-2,), (-2, -1)):
            network(number).setInput(np.ascontiguousarray(np.flip(planes, axes)[None]))
            maps.append(0.5 + 0.5 * np.tanh(np.flip(network(number).forward()[0, 0], axes) / 2))
    return cv2.resize(np.mean(maps, axis=0), scene.small.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def learned(scene: Scene, networks: Sequence[int] = NETWORKS) -> Mask:
    probability = lesion_probability(scene, networks)
    count, pieces = cv2.connectedComponents((probability > 0.5).view(np.uint8))
    if count == 1:
        raise NoBorder("no part of the image looks like a lesion")
    weight = np.bincount(pieces.ravel(), (probability * np.exp(-(scene.radius**2))).ravel())
    weight[0] = 0
    return fill_holes((weight >= 0.3 * weight.max())[pieces])
