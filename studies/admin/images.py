from django.contrib import admin
from django.urls import reverse
from django.utils.html import format_html

from studies import diagnoses
from studies.admin.base import OwnedAdmin, own
from studies.models import Image


@admin.display(description="Preview")
def preview(image: Image) -> str:
    if image.rejected:
        return "Rejected"
    return format_html(
        '<img src="{}" alt="" width="96" loading="lazy">', reverse("image-file", args=[image.code, "thumbnail.jpg"])
    )


@admin.register(Image)
class ImageAdmin(OwnedAdmin):
    list_display = ["code", preview, "source_name", "study", "site", "diagnosis_name", "sex", "age"]
    list_select_related = ["study", "site"]
    list_filter = [own("study"), own("site"), "sex", ("border", admin.EmptyFieldListFilter)]
    search_fields = ["code", "source_name", "diagnosis"]
    fields = ["code", "picture", "source_name", "study", "site", "patient", "lesion", *Image.DETAILS, "rejected"]

    @admin.display(description="Diagnosis", ordering="diagnosis")
    def diagnosis_name(self, image: Image) -> str:
        return diagnoses.name(image.diagnosis)

    def picture(self, image: Image) -> str:
        return preview(image)
