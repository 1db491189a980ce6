from itertools import groupby
from operator import itemgetter

from django.db.models import Case, When
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from studies.core import rights
from studies.core.errors import Refusal
from studies.intake import new_columns, report, uploads
from studies.intake.tables import upload_variables
from studies.models import Study, Upload, UploadItem, Variable, Waiting
from studies.web.pages.base import Request, page, paginate, seen, study_action, study_page

Outcome = UploadItem.Outcome
KEEP = "keep as "


@study_page(rights.UPLOADERS)
def upload_list(request: Request, study: Study) -> HttpResponse:
    listed = rights.uploads(request.user).filter(study=study).select_related("site", "created_by", "study", "batch")
    sites = rights.own_sites(request.user).filter(study=study)
    waiting = (
        Waiting.objects.filter(site__in=sites).values_list("site__name", "name_key").order_by("site__name", "name_key")
    )
    return page(
        request,
        "uploads/list.html",
        "uploads",
        rows=paginate(request, listed.order_by("-pk"), 20),
        sites=sites,
        frames=Upload.MaskFrame.choices,
        waiting=[(site, [name for _, name in own]) for site, own in groupby(waiting.distinct(), itemgetter(0))],
    )


@study_page(rights.UPLOADERS)
def upload_page(request: Request, study: Study, pk: int) -> HttpResponse:
    upload = get_object_or_404(rights.uploads(request.user).select_related("batch"), study=study, pk=pk)
    summary, outcomes = report.outcome_summary(upload)
    items = upload.items.select_related("image").defer("mask", "content")
    if request.GET.get("outcome") in Outcome.values:
        items = items.filter(outcome=request.GET["outcome"])
    worst_first = Case(*(When(outcome=outcome, then=rank) for rank, outcome in enumerate(Outcome.values)))
    return page(
        request,
        "uploads/upload.html",
        "uploads",
        upload=upload,
        summary=summary,
        sites=report.site_table(upload),
        outcomes=outcomes,
        rows=paginate(request, items.order_by(worst_first, Case(When(message="", then=1), default=0), "pk")),
        fields=[field for field in uploads.fields_of(upload_variables(upload)) if field != "site" or not upload.site],
        offers=new_columns.offers(upload)[:200] if upload.step == Upload.Step.PREVIEWED else [],
        types=Variable.Type.values,
        levels=Variable.Of.values,
    )


@study_action(rights.UPLOADERS)
def decide(request: Request, study: Study, pk: int) -> None:
    upload, action = get_object_or_404(rights.uploads(request.user), study=study, pk=pk), request.POST.get("action")
    if action == "confirm":
        uploads.confirm_upload(user=request.user, upload=upload, seen=seen(request))
    elif action == "abandon":
        uploads.abandon_upload(user=request.user, upload=upload)
    else:
        column_map, keep = {}, {}
        for number, column in enumerate(request.POST.getlist("column")):
            choice = dict(enumerate(request.POST.getlist("field"))).get(number, "")
            if choice.startswith(KEEP):
                keep[column] = {"type": choice.removeprefix(KEEP), "of": request.POST.get(f"of-{number}", "")}
            elif choice:
                column_map[column] = choice
        uploads.preview_upload(user=request.user, upload=upload, column_map=column_map, keep=keep)


@study_action(rights.UPLOADERS)
def discard_waiting(request: Request, study: Study) -> None:
    if (site := rights.own_sites(request.user).filter(study=study, name=request.POST.get("site")).first()) is None:
        raise Refusal("Choose one of your sites.")
    uploads.discard_waiting(user=request.user, site=site)
