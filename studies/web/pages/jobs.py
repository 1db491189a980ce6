from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from studies.core import rights
from studies.jobs import batches
from studies.models import State, Study
from studies.web.pages.base import Request, page, paginate, study_action, study_page


@study_page(rights.RESEARCHERS)
def jobs(request: Request, study: Study) -> HttpResponse:
    visible = rights.batches(request.user).filter(study=study)
    listed = visible.select_related("run", "upload", "trained_model")
    rows = paginate(
        request, listed.defer("run__columns", "trained_model__data", "trained_model__inputs").order_by("-pk"), 30
    )
    states = {state: Count("jobs", Q(jobs__state=state)) for state in State.values}
    counts = {
        row["pk"]: row for row in study.batches.filter(pk__in=[b.pk for b in rows]).values("pk").annotate(**states)
    }
    return page(
        request,
        "jobs/jobs.html",
        "jobs",
        rows=rows,
        listed=[(batch, counts[batch.pk]) for batch in rows],
        totals=study.batches.filter(state__in=(State.QUEUED, State.RUNNING), pk__in=visible).aggregate(**states),
        workers=batches.live_workers().order_by("name"),
    )


@study_page(rights.VIEWERS)
def progress(request: Request, study: Study, pk: int) -> HttpResponse:
    batch = get_object_or_404(rights.batches(request.user), study=study, pk=pk)
    return page(request, "jobs/poll.html", batch=batch)


@study_action(rights.VIEWERS)
def steer(request: Request, study: Study, pk: int) -> None:
    batch = get_object_or_404(rights.batches(request.user), study=study, pk=pk)
    (batches.retry if "retry" in request.POST else batches.cancel)(user=request.user, batch=batch)
