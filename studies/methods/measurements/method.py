from typing import NotRequired

from typing_extensions import TypedDict

from analysis.arrays import pack
from studies.core.actors import Actor
from studies.images import measurements
from studies.jobs.pipeline import Save, Stage, outputs
from studies.methods.embedding import method as embedding
from studies.methods.measurements import learner, report
from studies.methods.measurements.parameters import Context, MeasurementParameters
from studies.models import Artifact, Cohort
from studies.runs.context import RunContext
from studies.runs.inputs import input_variables
from studies.runs.learner import pack_descriptions, unpack_descriptions
from studies.runs.lesions import save_new_rows
from studies.runs.measuring import SCORE, learn_split, score_fits, set_first_values
from studies.runs.method import Method
from studies.runs.series import Column


class Inputs(TypedDict):
    features: NotRequired[dict[str, float]]  # a lab's own


def prepare(user: Actor, cohort: Cohort, p: MeasurementParameters) -> MeasurementParameters:
    plug_ins = list(measurements.installed() if "all" in p.plug_ins else p.plug_ins)
    measurements.chosen(plug_ins)
    variables = [variable.name for variable in input_variables(cohort, p.variables)]
    settled = {
        "plug_ins": tuple(name for name in plug_ins if name != measurements.BUILT_IN),
        "variables": tuple(variables),
    }
    return p.model_copy(update=settled)


def columns(p: MeasurementParameters, splits: list[int]) -> list[Column]:
    return [
        *(Column(None, {}, name) for name in learner.used_names(p)),
        *(Column(split, {}, SCORE) for split in splits),
    ]


def describe_images(context: Context, result_ids: list[int]) -> Save:
    results = context.load(result_ids)
    lesions = []
    described = {}
    for result in results:
        lesions.append(lesion := context.lesion(result))
        described[result.member_id] = learner.describe(lesion, context.parameters)
        set_first_values(context, result, described[result.member_id][learner.MEASURED])

    def save() -> bytes:
        save_new_rows(lesions)
        context.save_results(results, "vector")
        return pack_descriptions(described)

    return save


def fit(context: Context, number: int) -> Save:
    described = dict(unpack_descriptions(outputs(context.run.batch, "describe")))
    lesions = [context.lesion(result, described[result.member_id]) for result in context.results]
    arrays, scores = learn_split(context, number, lesions, learner.LEARNER, context.parameters)
    shown = {name: array for name, array in arrays.items() if not name.startswith(learner.EMBEDDED)}

    def save() -> bytes:
        Artifact.objects.create(run=context.run, name=f"weights-{number}", data=pack(shown))
        return scores

    return save


METHOD = Method(
    title="Measurements",
    summary="Shape, asymmetry, color, edge and texture, with logistic regression.",
    parameters=MeasurementParameters,
    takes_many_classes=True,
    prepare=prepare,
    permit=lambda user, p: embedding.permit(user, p) if p.embedding else None,
    inputs=Inputs,
    columns=columns,
    learner=learner.LEARNER,
    stages=[
        Stage("describe", "Measuring", describe_images, lambda context: context.plan_images(15)),
        Stage("fit", "Fitting regressions", fit, RunContext.plan_splits),
        Stage("score", "Scoring", lambda context, _: score_fits(context, SCORE)),
    ],
    versions=lambda context: learner.needs(context.parameters),
    gives_probabilities=lambda context: True,
    report=report.sections,
    describe=report.describe,
    tables={"weights": report.weights_export},
    codebook=report.CODEBOOK | {name: own.text for name, own in measurements.meanings().items()},
)
