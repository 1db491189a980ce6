"""An example plug-in: a classifier on how dark and uneven a lesion is, and a segmenter."""

import numpy as np

from dermastudy.plugins import Field, Mask, Parameters, Rgb, Scene, Segmenter, classifier


class Settings(Parameters):
    darkest_percent: int = Field(10, ge=1, le=50, description="The share of the lesion that counts as its darkest.")


def measure(rgb: Rgb, lesion: Mask, settings: Settings) -> list[float]:
    gray = rgb.mean(axis=2)
    darkest = np.percentile(gray[lesion], settings.darkest_percent)
    return [np.median(gray[~lesion]) - darkest, gray[lesion].std()]


def find_dark(scene: Scene) -> Mask:
    blue = scene.small[..., 2]
    return blue < 0.8 * np.median(blue[scene.field])


CONTRAST = classifier(
    title="Contrast",
    summary="Classifies by how dark and how uneven a lesion is.",
    features={"contrast": "The skin's gray level minus the darkest part's.", "unevenness": "SD of the lesion's gray."},
    measure=measure,
    parameters=Settings,
)
DARK = Segmenter(find_dark, version="1")
