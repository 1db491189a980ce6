"""Reader studies and many-class runs whose truth is known, to count how often the tests and intervals go wrong.

Readers and the model see each image through noise that is partly the patient's, partly the image's and partly their
own. Readers differ in skill and in caution, and on average they are exactly as good as the model.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from analysis.evaluation import intervals, many_classes, readers
from analysis.evaluation.cases import Cases, Design
from tests.analysis.simulation import Scenario, draw_test_sides

PATIENT, IMAGE, OWN = 0.25, 0.25, 0.5
GAP = 1.5  # between the classes, in units of the noise
SKILL_SD = 0.15
CAUTION_SD = 0.25
SKILLS, CAUTIONS = np.random.default_rng(0).normal(size=(2, 200_000)) * [[SKILL_SD], [CAUTION_SD]]


@dataclass(frozen=True)
class Panel:
    readers: int
    patients: int
    steps: int = 2  # 2 is a call
    classes: int = 2
    dropout: bool = False


PANELS = {
    "3 readers give calls": Panel(3, 60),
    "5 readers give calls": Panel(5, 100),
    "12 readers give calls, with dropout": Panel(12, 60, dropout=True),
    "5 readers rate in 7 steps, with dropout": Panel(5, 100, steps=7, dropout=True),
    "6 readers rate in 20 steps, with dropout": Panel(6, 150, steps=20, dropout=True),
    "8 readers name one of 4 classes, with dropout": Panel(8, 160, classes=4, dropout=True),
}
MANY_CLASS_RUNS = {
    "4 classes, 18 random splits": Scenario(Design.RANDOM, 200, 18),
    "4 classes, 1 split": Scenario(Design.ONE_TEST_SET, 600, 1),
}


def draw_cases(patients, classes, random):
    """Each image's patient and class. The first class is the rarest, and a patient has one to three images."""
    shares = np.arange(2, classes + 2)
    of_patient = np.searchsorted(np.cumsum(shares) / shares.sum(), np.arange(patients) / patients, "right")
    groups = np.repeat(np.arange(patients), random.integers(1, 4, patients))
    return groups, of_patient[groups]


def noise(groups, viewers, random, width=()):
    shared = np.sqrt(PATIENT) * random.normal(size=(groups.max() + 1, *width))[groups]
    shared += np.sqrt(IMAGE) * random.normal(size=(len(groups), *width))
    return shared + np.sqrt(OWN) * random.normal(size=(viewers, len(groups), *width))


def answered(panel, cases, random):
    """With dropout, every third reader stops after a random tenth to nine tenths of their cases."""
    share = np.where((np.arange(panel.readers) % 3 == 0) & panel.dropout, random.uniform(0.1, 0.9, panel.readers), 1)
    return np.where(random.random((panel.readers, cases)) < share[:, None], 0, np.nan)


def two_class_trial(panel, random):
    """Yield each figure's name, its contrast, and its true value."""
    groups, classes = draw_cases(panel.patients, 2, random)
    positive = classes == 0
    skills, cautions = random.normal(size=(2, panel.readers, 1)) * [[[SKILL_SD]], [[CAUTION_SD]]]
    *views, scores = noise(groups, 2 * panel.readers + 1, random)
    arms = np.reshape(views, (2, panel.readers, -1)) + (GAP + skills) * (positive - 0.5) - cautions
    arms += [answered(panel, len(groups), random) for _ in arms]
    called = np.where(np.isnan(arms), np.nan, arms >= 0)
    right = np.where(positive, called, 1 - called)
    scores += GAP * (positive - 0.5)
    true_rate = special.ndtr((GAP + SKILLS) / 2 - CAUTIONS).mean()
    model_right = ((scores >= 0) == positive).astype(float)
    for name, stratum in (("sensitivity", positive), ("specificity", ~positive)):
        figure = readers.share_right_of(stratum)
        yield f"mean {name}", readers.contrast(right[0], None, figure, groups), true_rate
        yield f"{name} between arms", readers.contrast(*right, figure, groups), 0
        against_model = readers.contrast(right[0], model_right, figure, groups)
        yield f"{name} against the model", against_model, true_rate - special.ndtr(GAP / 2)
    matched = special.ndtr((GAP + SKILLS) / 2 + CAUTIONS) - special.ndtr((GAP - SKILLS) / 2 + CAUTIONS)
    yield "matched specificity", readers.matched_contrast(called[0], scores, positive, groups), matched.mean()
    if panel.steps > 2:
        ratings = np.clip(np.floor(arms * panel.steps / 5), -(panel.steps // 2), (panel.steps - 1) // 2)
        yield "AUC between arms", readers.contrast(*ratings, readers.auc_of(positive), groups), 0
        if readers.has_many_steps(ratings[0]):
            yield "AUC against the model", readers.contrast(ratings[0], scores, readers.auc_of(positive), groups), 0


def calls_right(classes, evidence, skills=0):
    """The call is the class with the most evidence, and the true class has GAP more of it."""
    is_true_class = np.eye(evidence.shape[-1])[classes]
    return ((evidence + (GAP + skills) * is_true_class).argmax(axis=-1) == classes).astype(float)


@cache
def true_accuracy(classes, skill_sd=0):
    noises = np.linspace(-6, 6, 1201)[:, None]
    chances = special.ndtr(noises + GAP + SKILLS[:2000] * skill_sd / SKILL_SD) ** (classes - 1)
    return float(np.average(chances.mean(axis=1), weights=np.exp(-(noises[:, 0] ** 2) / 2)))


def many_class_trial(panel, random):
    groups, classes = draw_cases(panel.patients, panel.classes, random)
    *views, of_model = noise(groups, 2 * panel.readers + 1, random, (panel.classes,))
    skills = random.normal(size=(panel.readers, 1, 1)) * SKILL_SD
    arms = calls_right(classes, np.reshape(views, (2, panel.readers, len(groups), -1)), skills)
    arms += [answered(panel, len(groups), random) for _ in arms]
    truth = true_accuracy(panel.classes, SKILL_SD)
    strata = {"balanced accuracy": list(np.eye(panel.classes, dtype=bool)[classes].T), "rarest class": [classes == 0]}
    for name, sets in strata.items():
        figure = readers.share_right_of(*sets)
        yield f"mean {name}", readers.contrast(arms[0], None, figure, groups), truth
        yield f"{name} between arms", readers.contrast(*arms, figure, groups), 0
        against_model = readers.contrast(arms[0], calls_right(classes, of_model), figure, groups)
        yield f"{name} against the model", against_model, truth - true_accuracy(panel.classes)


def many_class_run_trial(scenario, random):
    groups, classes = draw_cases(scenario.patients, 4, random)
    first_images = np.unique(groups, return_index=True)[1]
    test = draw_test_sides(scenario, classes[first_images], first_images, random)[:, groups]
    lasting = noise(groups, 2, random, (4,))
    evidence = np.sqrt(0.9) * lasting[:, None] + np.sqrt(0.1) * random.normal(size=(2, *test.shape, 4))
    cuts = np.full(len(test), 0.5)
    methods = [
        Cases.of(scenario.design, 0.25, np.where(test, calls_right(classes, seen), np.nan), cuts, classes == 0, groups)
        for seen in evidence
    ]
    yield "mean balanced accuracy", many_classes.balanced_accuracy(methods[0], classes), true_accuracy(4)
    measured = [many_classes.measure_balanced_accuracy(cases, classes) for cases in methods]
    yield "balanced accuracy between runs", intervals.difference(methods[0], *measured), 0


def error_rates(design, trials, seed):
    """By figure: the share of intervals that cover the truth, and for differences the share with p below 0.05."""
    random, covered, rejected = np.random.default_rng(seed), defaultdict(list), defaultdict(list)
    trial = two_class_trial if getattr(design, "classes", 0) == 2 else many_class_trial
    for _ in range(trials):
        for name, found, truth in (trial if isinstance(design, Panel) else many_class_run_trial)(design, random):
            covered[name].append(found.low is not None and found.low <= truth <= found.high)
            if not name.startswith("mean"):
                rejected[name].append(found.p is not None and found.p < 0.05)
    return tuple({name: float(np.mean(hits)) for name, hits in counts.items()} for counts in (covered, rejected))
