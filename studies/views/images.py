from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from analysis.masks import svg_path
from studies import diagnoses, rights
from studies.errors import Refusal
from studies.filters import ImageFilter
from studies.models import Border, FeatureResult, Image, Round, State, Study
from studies.models.grading import Value
from studies.services import borders, images
from studies.services.consensus import outcomes
from studies.services.withdrawal import person_in, withdraw_consent, withdraw_patient
from studies.views.base import Request, page, paginate, posted, study_action, study_page, submit

LABELS = {"patient": "Patient id", "lesion": "Lesion id", "size_mm": "Size in mm"}


@study_page(rights.VIEWERS)
def gallery(request: Request, study: Study) -> HttpResponse:
    visible = rights.images(request.user).filter(study=study)
    found = ImageFilter(request.GET, visible.select_related("site").order_by("code"), request=request)
    names = rights.visible_sites(request.user).filter(study=study).values_list("name", flat=True)
    found.form.fields["site"].widget = forms.Select(choices=[("", "any"), *((name, name) for name in names)])
    found.form.fields["diagnosis"].widget.attrs["list"] = "diagnoses"
    return page(
        request,
        "images/gallery.html",
        "images",
        filter=found,
        rows=paginate(request, found.qs if found.is_valid() else [], 60),
        own_sites=set(rights.own_sites(request.user).filter(study=study).values_list("pk", flat=True)),
        diagnoses=diagnoses.suggestions(visible.values_list("diagnosis", flat=True).distinct()),
    )


def details_form(request: Request, image: Image) -> forms.Form:
    initial = {field: getattr(image, field) for field in Image.DETAILS} | {
        "diagnosis": diagnoses.spelled(image.diagnosis)
    }
    initial |= {kind: getattr(getattr(image, kind), "source_id", "") for kind in ("patient", "lesion")}
    form = forms.Form(*posted(request))
    form.initial = {field: f"{value:g}" if isinstance(value, float) else value for field, value in initial.items()}
    form.fields = {field: forms.CharField(required=False, label=LABELS.get(field)) for field in images.EDITABLE}
    return form


def cysts(request: Request, image: Image) -> dict[str, Any]:
    """People's marks, and what the latest milia run found."""
    if request.roles.isdisjoint(rights.RESEARCHERS):
        return {}
    marks = (
        outcomes(image.study, Round.Kind.CYSTS)
        .filter(item__image=image, value=Value.TWO)
        .values_list("item__x", "item__y")
    )
    results = FeatureResult.objects.filter(member__image=image, run__method="milia", run__batch__state=State.DONE)
    result = results.select_related("run").order_by("pk").last()
    found = zip(result.details["places"], result.details["scores"], strict=True) if result else ()
    return {
        "marked": list(marks),
        "found": [place for place, score in found if score >= 0.5],
        "run": result and result.run,
    }


@study_page(rights.VIEWERS)
def image_page(request: Request, study: Study, code: str) -> HttpResponse:
    image = get_object_or_404(rights.images(request.user), study=study, code=code)
    form = details_form(request, image)
    if request.method == "POST":
        rights.require(rights.own_images(request.user), image.pk)
    auto, is_own = borders.automatic_border(image), rights.own_images(request.user).contains(image)
    history = image.borders.exclude(source=Border.Source.ALGORITHM).select_related(
        "author", "sign_off__user", "started_from"
    )
    return submit(
        form,
        lambda data: images.edit_image(user=request.user, image=image, cells={f: data[f] for f in form.changed_data}),
    ) or page(
        request,
        "images/image.html",
        "images",
        image=image,
        is_own=is_own,
        form=form,
        manual=image.border and svg_path(image.border.pixels()),
        automatic=auto and svg_path(auto.pixels()),
        history=history.order_by("-pk"),
        cysts=cysts(request, image),
        radius=round(max(image.width, image.height) / 60),
        related=[other for other in person_in(image).images if is_own or not other.rejected],
    )


@study_action(rights.UPLOADERS)
def reject(request: Request, study: Study, code: str) -> None:
    image = get_object_or_404(rights.own_images(request.user), study=study, code=code)
    images.reject_image(user=request.user, image=image, reason=request.POST.get("reason", "").replace("\0", ""))


@study_action(rights.UPLOADERS)
def withdraw(request: Request, study: Study, code: str | None = None) -> str:
    """The patient in an image, or the one with a site's id."""
    image = code and get_object_or_404(rights.own_images(request.user), study=study, code=code)
    if request.POST.get("confirm", "").strip().lower() != "erase":
        raise Refusal("Nothing was erased. Type “erase” to confirm.")
    if image:
        tombstone = withdraw_consent(user=request.user, image=image)
    else:
        site = get_object_or_404(rights.own_sites(request.user), study=study, name=request.POST.get("site"))
        tombstone = withdraw_patient(user=request.user, site=site, patient_id=request.POST.get("patient", ""))
    count = len(tombstone.image_codes)
    messages.success(
        request, f"Erased {count} image{'s' * (count != 1)} and everything derived. Earlier backups still hold them."
    )
    return reverse("gallery", args=[study.slug])
