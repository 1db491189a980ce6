from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from analysis.masks import svg_path
from studies.core import diagnoses, rights
from studies.grading.consensus import outcomes
from studies.images import borders, details
from studies.images.rejection import reject_image
from studies.models import Border, FeatureResult, Image, Round, State, Study
from studies.models.grading import Value
from studies.runs import registry
from studies.web.filters import ImageFilter
from studies.web.forms.editing import EditForm
from studies.web.pages.base import Request, page, paginate, seen, study_action, study_page, submit, typed

LABELS = {"patient": "Patient id", "lesion": "Lesion id", "size_mm": "Size in mm"}


@study_page(rights.VIEWERS)
def gallery(request: Request, study: Study) -> HttpResponse:
    visible = rights.images(request.user).filter(study=study)
    listed = visible if request.GET.get("rejected") else visible.filter(rejected="")
    found = ImageFilter(request.GET, listed.select_related("site").order_by("code"), request=request)
    found.form.fields["rejected"].widget = forms.Select(choices=[("", "no"), ("yes", "yes")])
    names = rights.visible_sites(request.user).filter(study=study).values_list("name", flat=True)
    found.form.fields["site"].widget = forms.Select(choices=[("", "any"), *((name, name) for name in names)])
    found.form.fields["diagnosis"].widget.attrs["list"] = "diagnoses"
    return page(
        request,
        "images/gallery.html",
        "images",
        filter=found,
        rows=paginate(request, found.qs if found.is_valid() else [], 60),
        rejected=visible.exclude(rejected="").count(),
        own_sites=set(rights.own_sites(request.user).filter(study=study).values_list("pk", flat=True)),
        diagnoses=diagnoses.suggestions(visible.values_list("diagnosis", flat=True).distinct()),
    )


def cysts(request: Request, image: Image) -> dict[str, Any]:
    """People's marks, and what the latest run that looks for cysts found."""
    if request.roles.isdisjoint(rights.RESEARCHERS):
        return {}
    marks = (
        outcomes(image.study, Round.Kind.CYSTS)
        .filter(item__image=image, value=Value.TWO)
        .values_list("item__x", "item__y")
    )
    results = FeatureResult.objects.filter(member__image=image, run__batch__state=State.DONE, excluded="")
    for result in results.select_related("run").defer("vector", "candidates", "run__columns").order_by("-pk"):
        if places := registry.method_of(result.run).places:
            return {"marked": list(marks), "found": places(result), "run": result.run}
    return {"marked": list(marks)}


def same_person(image: Image) -> QuerySet[Image]:
    patient = image.patient_id or (image.lesion and image.lesion.patient_id) or 0
    related = Q(patient=patient) | Q(lesion__patient=patient) | Q(lesion=image.lesion_id or 0)
    return image.site.images.filter(related).exclude(pk=image.pk).order_by("code")


@study_page(rights.VIEWERS)
def image_page(request: Request, study: Study, code: str) -> HttpResponse:
    image = get_object_or_404(rights.images(request.user), study=study, code=code)
    if request.method == "POST":
        rights.require(rights.own_images(request.user), image.pk)
    fields: Any = {field: forms.CharField(required=False, label=LABELS.get(field)) for field in details.EDITABLE}
    form = EditForm(fields, details.as_cells(image), typed(request), seen(request))

    def save(_: object) -> Image:
        details.edit_image(user=request.user, image=image, cells=form.changes, seen=seen(request))
        messages.success(request, "The details are saved.")
        return image

    auto = borders.automatic_border(image)
    history = image.borders.exclude(source=Border.Source.ALGORITHM)
    return submit(form, save) or page(
        request,
        "images/image.html",
        "images",
        image=image,
        is_own=rights.own_images(request.user).contains(image),
        may_release=rights.releasable_images(request.user).contains(image),
        form=form,
        manual=image.border and svg_path(image.border.pixels()),
        automatic=auto and svg_path(auto.pixels()),
        history=history.select_related("author", "sign_off__user", "started_from").order_by("-pk"),
        cysts=cysts(request, image),
        radius=round(max(image.width, image.height) / 60),
        related=same_person(image) & rights.images(request.user),
        damage=rights.damage(request.user).filter(image=image),
    )


@study_action(rights.UPLOADERS)
def reject(request: Request, study: Study, code: str) -> None:
    image = get_object_or_404(rights.own_images(request.user), study=study, code=code)
    reason = request.POST.get("reason", "").replace("\0", "")
    reject_image(user=request.user, image=image, reason=reason, seen=seen(request))
