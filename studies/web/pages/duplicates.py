from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from studies.core import rights
from studies.images import duplicates
from studies.models import DuplicatePair, Study
from studies.web.pages.base import Request, page, paginate, seen, study_action, study_page


@study_page(rights.UPLOADERS)
def duplicate_list(request: Request, study: Study) -> HttpResponse:
    verdict = request.GET.get("verdict", DuplicatePair.Verdict.FLAGGED)
    pairs = rights.duplicate_pairs(request.user).filter(first__study=study, verdict=verdict)
    shown = duplicates.undecided(pairs) if verdict == DuplicatePair.Verdict.FLAGGED else pairs
    return page(
        request,
        "images/duplicates.html",
        "images",
        rows=paginate(
            request,
            shown.select_related("first__site", "second__site", "first__lesion", "second__lesion").order_by(
                "-matches", "pk"
            ),
            12,
        ),
        verdict=verdict,
        related=pairs.count() - shown.count(),
        verdicts=DuplicatePair.Verdict.values,
        unsearched=duplicates.unsearched(study).filter(site__in=rights.own_sites(request.user)).count(),
    )


@study_action(rights.UPLOADERS)
def judge(request: Request, study: Study, pk: int) -> None:
    pair = get_object_or_404(rights.duplicate_pairs(request.user), first__study=study, pk=pk)
    duplicates.judge_pair(user=request.user, pair=pair, verdict=request.POST.get("verdict", ""), seen=seen(request))
