import re
from dataclasses import asdict
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from studies.core import rights
from studies.core.errors import Refusal
from studies.methods.external.uploading import import_scores
from studies.models import Run, Study
from studies.runs import lifecycle, registry
from studies.runs.context import RunContext
from studies.web.filters import RunFilter
from studies.web.forms.runs import NamedRunForm, ParametersForm, ScoresForm, SweepForm
from studies.web.pages.base import Request, page, paginate, posted, study_action, study_page, submit


def changed_parameters(run: Run) -> dict[str, Any]:
    context = RunContext(run)
    defaults = asdict(context.method.parameters())
    return {key: value for key, value in asdict(context.parameters).items() if value != defaults[key]}


@study_page(rights.RESEARCHERS)
def run_list(request: Request, study: Study) -> HttpResponse:
    found = RunFilter(
        request.GET, study.runs.select_related("batch", "cohort", "created_by").defer("columns").order_by("-pk")
    )
    rows = paginate(request, found.qs, 30)
    return page(
        request,
        "runs/list.html",
        "runs",
        filter=found,
        rows=rows,
        listed=[(run, changed_parameters(run)) for run in rows],
    )


@study_page(rights.RESEARCHERS)
def new(request: Request, study: Study) -> HttpResponse:
    source = get_object_or_404(study.runs, name=request.GET["clone"]) if "clone" in request.GET else None
    method = source.method if source else request.GET.get("method", "color")
    if method not in registry.STARTABLE:
        raise Http404
    form = NamedRunForm(
        study, *posted(request), initial={"cohort": source.cohort.name if source else request.GET.get("cohort")}
    )
    parameters = ParametersForm(method, *posted(request), initial=source.parameters if source else None)
    sweep = SweepForm(parameters, *posted(request))

    def start(data: dict[str, Any]) -> object:
        if not (parameters.is_valid() and sweep.is_valid()):
            raise Refusal("Correct what is marked below.")
        data |= {"user": request.user, "method": method, "parameters": parameters.cleaned_data}
        if not sweep.cleaned_data["key"]:
            return lifecycle.start_run(**data)
        lifecycle.sweep(
            key=sweep.cleaned_data["key"],
            values=re.findall(r"[^\s;]+", sweep.cleaned_data["values"].replace(", ", ",")),
            **data,
        )
        return reverse("runs", args=[study.slug])

    offered = {name: registry.get(name) for name in registry.STARTABLE}
    context = {
        "form": form,
        "parameters": parameters,
        "sweep": sweep,
        "method": method,
        "methods": offered,
        "source": source,
    }
    return submit(form, start) or page(request, "runs/new.html", "runs", has_cohorts=study.cohorts.exists(), **context)


@study_page(rights.RESEARCHERS)
def scores(request: Request, study: Study) -> HttpResponse:
    form = ScoresForm(study, *posted(request), initial={"cohort": request.GET.get("cohort")})
    intro = (
        "Download a cohort from its page, train on each split's training side, and upload the scores."
        " Higher means the positive class."
    )
    done = submit(form, lambda data: import_scores(user=request.user, table=data.pop("file").read(), **data))
    return done or page(
        request, "form_page.html", "runs", form=form, title="Upload your model's scores", intro=intro, button="Upload"
    )


@study_action(rights.RESEARCHERS)
def rerun(request: Request, study: Study, name: str) -> Run:
    return lifecycle.repeat_run(user=request.user, run=get_object_or_404(study.runs, name=name))
