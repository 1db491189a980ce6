"""Labelling the histogram's bins from training images, and measuring a lesion by those labels."""

from collections.abc import Iterable, Sequence

import numpy as np

from analysis.arrays import Array, Floats, Integers, Mask
from analysis.color import histogram
from analysis.color.features import color_features
from analysis.color.regions import bounding_box
from analysis.color.skin import SkinRule, surrounding_skin
from analysis.evaluation.splits import training_share
from studies.methods.color.parameters import ColorParameters
from studies.methods.color.protocol import Labelling, labellings, main_setting
from studies.runs.learner import Arrays, Fitted, Learner, Lesion, Training, Unusable


def lesion_bins(lesion: Lesion, skin: Sequence[int] | Array, p: ColorParameters) -> tuple[Integers, Mask]:
    rgb, mask = lesion.pixels
    box = bounding_box(mask)
    return histogram.bin_image(rgb[box], (skin[0], skin[1], skin[2]), p.bin_width), mask[box]


def describe(lesion: Lesion, p: ColorParameters) -> Arrays:
    """Its skin's color, and the bins that it populates. One that holds less than the minimum is its complement."""
    rule = SkinRule(p.skin_min_red, p.lit_min, p.skin_min_percent, p.skin_area_multiple)
    if (skin := surrounding_skin(*lesion.pixels, rule)) is None:
        raise Unusable("no skin shows around the lesion")
    bins, inside = lesion_bins(lesion, skin.color, p)
    found, counts = np.unique(bins[inside], return_counts=True)
    populated = np.where(counts >= p.min_bin_share * counts.sum(), found, ~found)
    return {"skin": np.array(skin.color), "from_lit_pixels": np.array([skin.from_lit_pixels]), "bins": populated}


def fit(training: Training, p: ColorParameters) -> Fitted:
    """`melanoma` has a row of bits for each labelling."""
    positive = training.positive
    side = histogram.bins_per_side(p.bin_width)
    everyone = np.ones_like(positive)
    seed = (p.seed, training.number)
    trained = {own: training_share(positive, everyone, own.training_percent, seed) for own in labellings(p)}
    counts = {labelling: np.zeros((2, side**3), np.int32) for labelling in trained}
    for row, bins in enumerate(lesion.description["bins"] for lesion in training.lesions):
        for labelling in (labelling for labelling, used in trained.items() if used[row]):
            own = bins[bins >= 0] if labelling.min_bin_share else np.maximum(bins, ~bins)
            counts[labelling][int(positive[row]), own] += 1
    rule = histogram.Extrapolation(p.extrapolation_rounds, p.melanoma_margin, p.benign_margin)
    melanoma = []
    benign = []
    for labelling, used in trained.items():
        negatives, positives = np.bincount(positive[used]).tolist()
        labels = histogram.label_bins(counts[labelling][1], counts[labelling][0], positives, negatives)
        labels = histogram.extrapolate(labels.reshape(side, side, side), rule)
        melanoma.append(np.packbits(labels == histogram.MELANOMA))
        benign.append(np.packbits(labels == histogram.BENIGN))
    return Fitted({"melanoma": np.array(melanoma), "benign": benign[0]})


def predict_settings(
    melanoma: Array, lesion: Lesion, p: ColorParameters, settings: Sequence[tuple[Labelling, int, int]]
) -> Floats:
    """(fits, settings, both features). `melanoma` is (labellings, fits, bits): many fits cost little more than one."""
    count = melanoma.shape[1]
    rows = {labelling: slice(number * count, (number + 1) * count) for number, labelling in enumerate(labellings(p))}
    wanted = [(rows[labelling], offset, area) for labelling, offset, area in settings]
    bins, inside = lesion_bins(lesion, lesion.description["skin"], p)
    return np.stack(color_features(bins, inside, melanoma.reshape(-1, melanoma.shape[2]), wanted), axis=1)


def predict(arrays: Arrays, lesions: Iterable[Lesion], p: ColorParameters) -> Floats:
    """The color clustering ratio, in the main setting."""
    melanoma = arrays["melanoma"][:, None]
    return np.array([predict_settings(melanoma, lesion, p, [main_setting(p)])[0, 0, 1] for lesion in lesions])


LEARNER = Learner(describe=describe, fit=fit, predict=predict, gives_chances=False)
