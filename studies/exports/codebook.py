"""What each exported column means."""

from analysis.milia.features import FEATURES as CYST_FEATURES
from studies.formats.table import Table, from_rows

TYPE_NAMES = {str: "text", int: "integer", float: "number"}
MEANINGS = {
    "image": "The image's issued code.",
    "site": "The clinic that sent the image.",
    "patient": "The patient's issued code.",
    "lesion": "The lesion's issued code.",
    "diagnosis": "The most specific diagnosis known.",
    "diagnosis_path": "The diagnosis as a path in ISIC's tree.",
    "age": "In years.",
    "sex": "female, male or other.",
    "body_site": "Where on the body the lesion is.",
    "skin_type": "Fitzpatrick type, I to VI.",
    "size_mm": "The lesion's recorded long diameter.",
    "license": "The image's license.",
    "attribution": "Whom to credit for the image.",
    "width": "Of the working image, in pixels.",
    "height": "Of the working image, in pixels.",
    "border_area": "Pixels inside the border.",
    "label": "1 for the cohort's positive class, 0 for its negative class.",
    "group": "Images with one number are of one patient, lesion or picture.",
    "split": "The split's number, from 1. Empty for a value that is the same in all splits.",
    "part": "train or test.",
    "reason": "Why the image is not in the cohort.",
    "feature": "What was measured or scored.",
    "value": "The feature's value. A missing value has no row.",
    "offset_percent": "The outer share of the lesion that the region skips.",
    "area_percent": "The region's share of the lesion.",
    "min_bin_share": "K: the share of a lesion's pixels that populates a bin.",
    "training_percent": "The share of the training side that was used.",
    "algorithm": "Which borders.",
    "images": "unseen, or used in training the models behind `learned` or `auto`.",
    "withheld": "1 if the image has been rejected since, so that its pixels are in no download.",
    "case": "Paper 2's case: how grade 1 counts in training and testing.",
    "grades": "people, or overlap-derived.",
    "scores": "trained on marks, or untrained.",
    "threshold": "An image at or above it is called positive. Chosen on the training side, unless it was typed.",
    "c": "The inverse penalty, chosen within the training side.",
    "train_sensitivity": "The share of the training side's positives called positive.",
    "train_specificity": "The share of the training side's negatives called negative.",
    "test_sensitivity": "The share of the test side's positives called positive; for borders, of lesion pixels.",
    "test_specificity": "The share of the test side's negatives called negative; for borders, of skin pixels.",
    "test_auc": "The area under the ROC curve on the test side.",
    "test_unscored": "Test images for which no score was uploaded.",
    "test_dice": "The mean Dice index on the test side.",
    "test_jaccard": "The mean Jaccard index on the test side.",
    "test_thresholded_jaccard": "The same, with values below 0.65 counted as 0.",
    "test_accuracy": "The mean share of pixels on the right side of the border.",
    "test_precision": "The mean share of the pixels inside the border that are lesion.",
    "test_no_border": "The share of test images for which no border was returned.",
    "test_poor_dice": "The share of test images whose Dice index is below the run's `poor_dice`.",
    "test_good_enough": "The share of test images whose border was a success in this case.",
    "test_good_enough_unseen": "The same for the selector, without the images that trained `learned`.",
    "test_chosen": "The share of test images for which the selector chose this algorithm.",
    "rank": "The candidate's place in its image, by score.",
    "x": "Pixels from the left of the working image.",
    "y": "Pixels from the top of the working image.",
    "mark": "What people or an imported mask say the candidate is.",
    "score": "How cyst-like the candidate is, from 0 to 1. If trained, by the model of the whole cohort.",
    **{
        name: f"The candidate's {name.replace('_', ' ')}, as the manual's methods page defines it."
        for name in CYST_FEATURES
    },
}
BY_TABLE = {
    "scores": {
        "cohort": "The fingerprint of the cohort's classes and splits. Leave it in, so that no other takes the scores.",
        "score": "For you to fill in. Higher means the positive class. Training-side rows may stay empty.",
    },
    "summary": {
        "group": "all, or a subgroup.",
        "metric": "What is estimated. PPV and NPV hold at the group's prevalence.",
        "value": "The estimate. Rates are fractions.",
        "low": "The lower end of its 95% interval.",
        "high": "The upper end of its 95% interval.",
        "images": "How many images of the group were on a test side.",
        "result": "Which of the run's results this is.",
    },
    "predictions": {
        "score": "Higher means the positive class.",
        "call": "1 if the score reaches the split's threshold, else 0.",
    },
}


def codebook(tables: dict[str, Table]) -> Table:
    rows = [
        (f"{name}.csv", column, TYPE_NAMES[kind], (MEANINGS | BY_TABLE.get(name, {})).get(column, ""))
        for name, table in tables.items()
        for column, kind in table.columns.items()
    ]
    return from_rows(dict.fromkeys(("file", "column", "type", "meaning"), str), rows)
