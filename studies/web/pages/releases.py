"""Getting a cohort ready to publish."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone

from studies.core import rights
from studies.core.errors import Refusal
from studies.exports.releases import permission, table
from studies.models import Study
from studies.models.image import IN_USE
from studies.web.pages.base import Request, page, paginate, study_action, study_page

PER_SHEET = 24
SHEETS: dict[str, Any] = {"new": None, "cleared": True, "held": False}


@study_page(rights.OWNERS)
def release(request: Request, study: Study, name: str) -> HttpResponse:
    cohort = get_object_or_404(study.cohorts, name=name)
    verdicts = permission.verdicts(cohort)
    images = permission.images_of(cohort).filter(IN_USE)
    reviewed = dict(images.values_list("clearance__cleared").annotate(Count("pk")))
    credits = images.values_list("license", "attribution").annotate(count=Count("pk")).order_by("-count")
    return page(
        request,
        "releases/release.html",
        "cohorts",
        cohort=cohort,
        ready=len(verdicts.permitted),
        size=len(verdicts.reasons),
        reasons=verdicts.counts,
        take_down=permission.to_take_down(cohort, verdicts.permitted),
        reviewed={sheet: reviewed.get(verdict, 0) for sheet, verdict in SHEETS.items()},
        unanswered=permission.unanswered(cohort)
        .values_list("site", "site__name")
        .annotate(Count("pk"))
        .order_by("site__name"),
        credits=[(license, permission.license_name(license), who, count) for license, who, count in credits[:50]],
        variables=[(own, own.name in table.USUAL) for own in table.offered(cohort).values()],
        releases=study.releases.filter(cohort_name=name).annotate(size=Count("images")).order_by("-pk"),
    )


@study_action(rights.OWNERS)
def record_consent(request: Request, study: Study, name: str) -> None:
    cohort = get_object_or_404(study.cohorts, name=name)
    if "sure" not in request.POST:
        raise Refusal("Nothing was recorded. Tick the box to say that these patients have agreed.")
    site = get_object_or_404(study.sites, name=request.POST.get("site", "").replace("\0", ""))
    count = permission.record_permission(user=request.user, cohort=cohort, site=site)
    messages.success(request, f"Permission is recorded for {count:,} of {site}'s images.")


@study_page(rights.OWNERS)
def contact_sheet(request: Request, study: Study, name: str) -> HttpResponse:
    cohort = get_object_or_404(study.cohorts, name=name)
    sheet = request.GET["show"] if request.GET.get("show") in SHEETS else "new"
    images = permission.images_of(cohort).filter(IN_USE, clearance__cleared=SHEETS[sheet]).order_by("code")
    if request.method == "POST":
        held = set(request.POST.getlist("hold"))
        cleared = set(request.POST.get("shown", "").replace("\0", "").split()) - held
        try:
            seen_at = forms.DateTimeField().clean(request.POST.get("seen_at"))
            kept = permission.review_photos(
                user=request.user, study=study, cleared=cleared, held_back=held, seen_at=seen_at
            )
            messages.success(request, f"Cleared: {len(cleared - kept):,}. Held back: {len(held):,}.")
            if kept:
                messages.warning(
                    request, f"Held back since you opened that page, and still so: {', '.join(sorted(kept))}."
                )
        except forms.ValidationError:
            messages.error(request, "Nothing was saved. Look at the photos again.")
        except Refusal as refusal:
            messages.error(request, str(refusal))
        return redirect(request.get_full_path() if images.exists() else reverse("release", args=[study.slug, name]))
    return page(
        request,
        "releases/photos.html",
        "cohorts",
        cohort=cohort,
        sheet=sheet,
        seen_at=timezone.now().isoformat(),
        rows=paginate(request, images, PER_SHEET),
    )
