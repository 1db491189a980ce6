"""A regression for each kind of input, and the rule that puts their evidence together.

In one regression, an age would be lost among two hundred measurements, and those among an embedding's thousands.
Measurements, an embedding and a lab's own features all look at one photo, so their log odds are averaged. A study's
variables tell something else, so theirs are added.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from analysis.arrays import Array, Floats
from analysis.evaluation.regression import STRENGTHS, Linear, fit_tuned, from_log_chances, log_chances
from analysis.evaluation.tabular import Scaling, as_matrix, columns_for
from analysis.measurements.built_in import GROUP_OF
from analysis.measurements.meanings import Measurements
from studies.core.errors import Refusal
from studies.images import measurements
from studies.methods.embedding.learner import LEARNER as EMBEDDING
from studies.methods.measurements.parameters import MeasurementParameters
from studies.runs.learner import OWN_FEATURES, Arrays, Fitted, Learner, Lesion, Training, prefixed, under

MEASURED = "measurements"
VARIABLES = "variables"
EMBEDDED = "embedding"
TABLES = (MEASURED, OWN_FEATURES, VARIABLES)
FEWEST_VALUES = 5  # of an input. The mean and SD of fewer would give them away
WIDE = 200  # inputs, for which STRENGTHS are meant. Fewer need less penalty


def sets_of(p: MeasurementParameters) -> dict[str, Measurements]:
    return measurements.chosen([measurements.BUILT_IN, *p.plug_ins])


def is_used(p: MeasurementParameters) -> Array:
    """For each measurement of `sets_of`."""
    return np.array([name not in GROUP_OF or GROUP_OF[name] in p.groups for name in measurements.meanings(sets_of(p))])


def used_names(p: MeasurementParameters) -> list[str]:
    return np.array(list(measurements.meanings(sets_of(p))))[is_used(p)].tolist()


def describe(lesion: Lesion, p: MeasurementParameters) -> Arrays:
    values = measurements.values_at(lesion.place, lambda: lesion.pixels, sets_of(p), lesion.new_rows)
    embedded = EMBEDDING.describe(lesion, p) if p.embedding else {}
    return {MEASURED: np.array(values)[is_used(p)]} | prefixed(EMBEDDED, embedded)


def table(kind: str, lesions: Sequence[Lesion], columns: Array) -> Floats:
    if kind == MEASURED:
        return np.array([lesion.description[MEASURED] for lesion in lesions])
    return as_matrix(
        [own.values if kind == VARIABLES else own.inputs.get(OWN_FEATURES, {}) for own in lesions], columns
    )


def columns_of(kind: str, lesions: Sequence[Lesion], p: MeasurementParameters) -> Array:
    if kind == VARIABLES:
        return columns_for([lesion.values for lesion in lesions], p.variables)
    own = sorted({name for lesion in lesions for name in lesion.inputs.get(OWN_FEATURES, ())})
    return columns_for([], used_names(p) if kind == MEASURED else own)


def embedded(lesions: Sequence[Lesion]) -> list[Lesion]:
    return [Lesion(lesion.load, description=under(EMBEDDED, lesion.description)) for lesion in lesions]


def combined(chances: dict[str, Floats], prior: Floats) -> Floats:
    of_photo = [log_chances(own) for kind, own in chances.items() if kind != VARIABLES]
    logs = np.mean(of_photo, axis=0) if of_photo else np.log(prior)
    return from_log_chances(logs + log_chances(chances[VARIABLES]) - np.log(prior) if VARIABLES in chances else logs)


def fit(training: Training, p: MeasurementParameters) -> Fitted:
    lesions = list(training.lesions)
    sizes = np.bincount(training.classes)
    arrays: Arrays = {"prior": sizes / sizes.sum() if len(sizes) == 2 else np.full(len(sizes), 1 / len(sizes))}
    held_out: dict[str, Floats] = {}
    for kind in TABLES:
        if len(columns := columns_of(kind, lesions, p)) and kind != MEASURED:
            columns = columns[np.isfinite(table(kind, lesions, columns)).sum(axis=0) >= FEWEST_VALUES]
        if len(columns):
            values = table(kind, lesions, columns)
            scaling = Scaling.of(values)
            strengths = np.multiply(STRENGTHS, max(WIDE / len(columns), 1)).tolist()
            tuned = fit_tuned([scaling.apply(values)], training.classes, training.groups, p.seed, strengths)
            learned = {"columns": columns, "mean": scaling.center, "sd": scaling.spread} | tuned.model.arrays()
            arrays |= prefixed(kind, learned)
            arrays.setdefault("c", np.array(tuned.c))
            held_out[kind] = tuned.held_out
    if p.embedding:
        fitted = EMBEDDING.fit(Training(embedded(lesions), training.classes, training.groups, training.number), p)
        arrays = {"c": fitted.arrays["c"]} | arrays | prefixed(EMBEDDED, fitted.arrays)
        held_out[EMBEDDED] = np.asarray(fitted.held_out)
    if not held_out:
        raise Refusal(
            "These parameters leave nothing to learn from. Choose a group of measurements, or an input that has values."
        )
    return Fitted(arrays, combined(held_out, arrays["prior"]))


def predict(arrays: Arrays, lesions: Iterable[Lesion], p: MeasurementParameters) -> Floats:
    listed = list(lesions)
    chances = {}
    for kind in TABLES:
        if own := under(kind, arrays):
            values = Scaling(own["mean"], own["sd"]).apply(table(kind, listed, own["columns"]))
            chances[kind] = Linear.from_arrays(own).predict(values)
    if p.embedding:
        chances[EMBEDDED] = EMBEDDING.predict(under(EMBEDDED, arrays), embedded(listed), p)
    return combined(chances, arrays["prior"])


def needs(p: MeasurementParameters) -> dict[str, str]:
    versions = {f"{name} measurements": measurements.source_of(name, own) for name, own in sets_of(p).items()}
    return versions | (EMBEDDING.needs(p) if p.embedding else {})


LEARNER = Learner(
    describe=describe, fit=fit, predict=predict, variables=lambda p: p.variables, takes_features=True, needs=needs
)
