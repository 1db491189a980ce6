from dataclasses import fields
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Count, Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.views.decorators.csrf import ensure_csrf_cookie

from studies.core import rights
from studies.core.errors import Refusal
from studies.grading import agreement, answers, drawing, rounds
from studies.models import Round, State, Study
from studies.runs import registry
from studies.web.forms.rounds import ReassignForm, RoundForm
from studies.web.pages.base import Request, page, posted, seen, study_action, study_page, submit

DOWNLOADS = {Round.Kind.BORDERS: ("grades", "consensus", "agreement"), Round.Kind.CYSTS: ("marks",)}
ANSWERS = {
    Round.Kind.BORDERS: [
        ("2", "2", "Exact"),
        ("1", "1", "Approximate"),
        ("0", "0", "Failing"),
        ("c", "cannot", "Cannot grade"),
        ("w", "wrong-reference", "The manual border is wrong"),
    ],
    Round.Kind.CYSTS: [
        ("s", "2", "Starry cyst"),
        ("c", "1", "Cloudy cyst"),
        ("m", "0", "Mimic"),
        ("u", "cannot", "Unsure"),
    ],
}


@study_page((*rights.GRADERS, *rights.RESEARCHERS))
def work(request: Request, study: Study) -> HttpResponse:
    own = [
        (r, answers.tally(request.user, r))
        for r in rights.rounds_worked_on(request.user).filter(study=study).order_by("-pk")
    ]
    overseen = rights.rounds(request.user).filter(study=study).select_related("study").order_by("-pk")
    return page(
        request,
        "grading/work.html",
        "work",
        own=[(round_, tally["done"], tally["total"]) for round_, tally in own if tally["total"]],
        to_draw=drawing.to_draw(request.user, study).count(),
        to_sign_off=drawing.to_sign_off(request.user, study).count(),
        rounds=overseen.annotate(total=Count("assignments"), done=Count("assignments", Q(assignments__done=True))),
        kinds=Round.Kind.choices,
    )


@study_page(rights.OWNERS)
def new(request: Request, study: Study, kind: str) -> HttpResponse:
    if kind not in Round.Kind.values:
        raise Http404
    form = RoundForm(study, kind, *posted(request))

    def create(data: dict[str, Any]) -> Round:
        selection = rounds.Selection(**{f.name: data.pop(f.name) for f in fields(rounds.Selection) if f.name in data})
        return rounds.create_round(user=request.user, study=study, kind=kind, selection=selection, **data)

    lacks_borders = "algorithms" in form.fields and not form["algorithms"].subwidgets
    return submit(form, create) or page(
        request, "grading/new.html", "work", form=form, title=Round.Kind(kind).label, lacks_borders=lacks_borders
    )


def adjudicators(round_: Round) -> QuerySet[User]:
    """The present one may be an administrator with no role in the study."""
    return rounds.possible_graders(round_.study) | User.objects.filter(pk=round_.adjudicator_id or 0)


@study_page(rights.RESEARCHERS)
def round_page(request: Request, study: Study, name: str) -> HttpResponse:
    round_ = get_object_or_404(rights.rounds(request.user), study=study, name=name)
    ready = round_.batch is None or round_.batch.state == State.DONE
    context: dict[str, Any] = {"sections": agreement.sections(round_) if ready else [], "form": ReassignForm(round_)}
    context |= {
        "downloads": DOWNLOADS.get(Round.Kind(round_.kind), ()),
        "trainers": registry.learning_from(round_.kind),
    }
    return page(request, "grading/round.html", "work", round=round_, people=adjudicators(round_), **context)


@study_action(rights.OWNERS)
def reassign(request: Request, study: Study, name: str) -> None:
    round_ = get_object_or_404(study.rounds, name=name)
    if username := request.POST.get("adjudicator"):
        adjudicator = get_object_or_404(adjudicators(round_), username=username)
        rounds.set_adjudicator(user=request.user, round_=round_, adjudicator=adjudicator, seen=seen(request))
    elif (form := ReassignForm(round_, request.POST)).is_valid():
        messages.success(
            request, f"Moved {rounds.reassign(user=request.user, round_=round_, **form.cleaned_data):,} items."
        )
    else:
        raise Refusal("Choose two graders.")


@ensure_csrf_cookie
@study_page(rights.GRADERS)
def workbench(request: Request, study: Study, name: str) -> HttpResponse:
    round_ = get_object_or_404(rights.rounds_worked_on(request.user), study=study, name=name)
    setup = {
        "kind": round_.kind,
        "queueUrl": reverse("api-queue", args=[study.slug, name]),
        "gradeUrl": reverse("api-assignment-grade", args=[study.slug, "TOKEN"]),
        "cystUrl": reverse("api-assignment-cyst", args=[study.slug, "TOKEN"]),
        "outboxKey": f"outbox:{request.user.pk}:{study.slug}:",
    }
    return page(
        request, "grading/workbench.html", "work", round=round_, setup=setup, answers=ANSWERS[Round.Kind(round_.kind)]
    )
