from django.db.models import Count, Exists, OuterRef
from django.forms import Select
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from studies.cohorts import description as report
from studies.cohorts.characteristics import characteristics
from studies.cohorts.drift import drift
from studies.cohorts.inclusion import tally
from studies.cohorts.recipes import ONE_PER
from studies.core import diagnoses, rights
from studies.core.errors import Refusal
from studies.formats.sections import Table
from studies.images import rules
from studies.images.borders import border_names
from studies.models import Batch, Border, Cohort, Split, Study
from studies.models.job import ACTIVE
from studies.web.forms.cohorts import CohortForm
from studies.web.pages.base import Request, page, paginate, posted, study_page, submit


@study_page(rights.RESEARCHERS)
def cohort_list(request: Request, study: Study) -> HttpResponse:
    cohorts = study.cohorts.select_related("created_by").annotate(size=Count("members")).order_by("-pk")
    rows = paginate(request, cohorts.filter(archived=request.GET.get("archived") == "yes"))
    return page(
        request, "cohorts/list.html", "cohorts", rows=rows, archived=study.cohorts.filter(archived=True).count()
    )


@study_page(rights.RESEARCHERS)
def new(request: Request, study: Study) -> HttpResponse:
    form = CohortForm(*posted(request))
    names = dict.fromkeys([Border.MANUAL, Border.AUTO, Cohort.NO_BORDERS, *border_names(study)])
    form.fields["borders"].widget = Select(choices=[(name, name) for name in names])
    known = rules.available(request.user, study, identifying=False)
    by_choices = [name for name, variable in known.items() if variable.options]
    form.fields["class_by"].widget = Select(choices=[(name, name) for name in ("diagnosis", *by_choices)])
    needed = study.batches.filter(
        kind__in=(Batch.Kind.DUPLICATES, Batch.Kind.BORDERS, Batch.Kind.MEASURE), state__in=ACTIVE
    )
    return submit(form, lambda _: form.freeze(request.user, study)) or page(
        request,
        "cohorts/new.html",
        "cohorts",
        form=form,
        variables=known.values(),
        operators=rules.OPERATORS,
        batch=needed.order_by("-kind").first(),
        diagnoses=diagnoses.suggestions(study.images.values_list("diagnosis", flat=True).distinct()),
    )


@study_page(rights.RESEARCHERS)
def counts(request: Request, study: Study) -> HttpResponse:
    """A part of the new-cohort page."""
    where, one_per = "\n".join(request.GET.getlist("where")).splitlines(), request.GET.get("one_per", "")
    try:
        found = tally(user=request.user, study=study, where=where, one_per=one_per if one_per in ONE_PER else "")
    except Refusal as refusal:
        return page(request, "cohorts/counts.html", problem=str(refusal))
    return page(request, "cohorts/counts.html", tally=found)


@study_page(rights.RESEARCHERS)
def cohort_page(request: Request, study: Study, name: str) -> HttpResponse:
    cohort = get_object_or_404(study.cohorts, name=name)
    codes = set(cohort.members.values_list("code", flat=True))  # erased images stay in the splits' lists
    visible = rights.images(request.user).filter(code=OuterRef("code"))
    parts = [part for part in Split.PARTS if part != "validation" or cohort.splits.exclude(validation=[]).exists()]
    splits = [
        [
            f"{split.number} {split.held_out_site}".strip(),
            *(len(codes.intersection(getattr(split, own))) for own in parts),
        ]
        for split in cohort.splits.all()
    ]
    return page(
        request,
        "cohorts/cohort.html",
        "cohorts",
        cohort=cohort,
        description=report.describe(cohort),
        tables=[report.flow_table(cohort), report.site_table(cohort)],
        characteristics=characteristics(cohort),
        splits=Table("Splits", ["Split", *map(str.capitalize, parts)], splits, half=True),
        drift=drift(cohort),
        rows=paginate(request, cohort.exclusions.annotate(visible=Exists(visible)).order_by("reason", "code"), 18),
        runs=cohort.runs.filter(archived=False).select_related("batch", "study").defer("columns").order_by("-pk")[:10],
    )
