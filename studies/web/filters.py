"""The filters of lists, shared by pages and the API."""

from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet

from studies.core import diagnoses, rights
from studies.core.errors import Refusal
from studies.formats.file_names import name_key
from studies.images import rules
from studies.models import Image, Lesion, Patient, Run, State

YES_NO = (("yes", "yes"), ("no", "no"))


class DiagnosisField(forms.CharField):
    def clean(self, value: Any) -> Any:
        try:
            return diagnoses.resolve_class([text]) if (text := super().clean(value)) else None
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None


class DiagnosisFilter(filters.CharFilter):
    field_class = DiagnosisField

    def filter(self, images: QuerySet[Image], paths: list[str] | None) -> QuerySet[Image]:
        under = (Q(diagnosis=path) | Q(diagnosis__startswith=f"{path}:") for path in paths or ())
        return images.filter(Q(*under, _connector=Q.OR))


class RulesWidget(forms.Textarea):
    """A rule on each line, or in each of several parameters."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        return "\n".join(data.getlist(name) if hasattr(data, "getlist") else ())


class ImageFilter(filters.FilterSet):
    """Needs a request with `user` and `study`. A bad rule raises Refusal."""

    search = filters.CharFilter(method="by_name", label="Name or code")
    patient = filters.CharFilter(method="by_patient", label="Patient", help_text="The whole id, or the issued code.")
    site = filters.CharFilter("site__name", "iexact", label="Site")
    diagnosis = DiagnosisFilter(label="Diagnosis", help_text="Includes its subtypes.")
    sex = filters.ChoiceFilter(choices=Image.Sex.choices, empty_label="any")
    missing = filters.ChoiceFilter(
        method="by_gap",
        label="Missing",
        choices=[(gap, gap) for gap in ("diagnosis", "border", "size")],
        empty_label="–",
    )
    rejected = filters.ChoiceFilter(method="by_rejection", label="Rejected", choices=YES_NO, empty_label="any")
    where = filters.CharFilter(
        method="by_rules", label="Rules", widget=RulesWidget({"rows": 2}), help_text="Such as `age >= 50`. Repeatable."
    )

    def by_rules(self, images: QuerySet[Image], _: str, text: str) -> QuerySet[Image]:
        return rules.narrow(self.request.user, self.request.study, images, text.splitlines())

    def by_patient(self, images: QuerySet[Image], _: str, text: str) -> QuerySet[Image]:
        own = Q(source_id__iexact=text, site__in=rights.own_sites(self.request.user))
        found = Patient.objects.filter(own | Q(code=text.upper()), site__study=self.request.study)
        return images.filter(Q(patient__in=found) | Q(patient=None, lesion__patient__in=found))

    def by_name(self, images: QuerySet[Image], _: str, text: str) -> QuerySet[Image]:
        """Source names and ids are searched only where the user may see them."""
        source = Q(name_key__contains=name_key(text))
        codes = Q(code__contains=text.upper())
        for field, model in (("patient__in", Patient), ("lesion__in", Lesion)):
            source |= Q(**{field: model.objects.filter(id_key=text.casefold())})
            codes |= Q(**{field: model.objects.filter(code=text.upper())})
        return images.filter(codes | (source & Q(site__in=rights.own_sites(self.request.user))))

    def by_gap(self, images: QuerySet[Image], _: str, gap: str) -> QuerySet[Image]:
        return images.filter({"diagnosis": Q(diagnosis=""), "border": Q(border=None), "size": Q(size_mm=None)}[gap])

    def by_rejection(self, images: QuerySet[Image], _: str, answer: str) -> QuerySet[Image]:
        return images.exclude(rejected="") if answer == "yes" else images.filter(rejected="")


class RunFilter(filters.FilterSet):
    search = filters.CharFilter(method="by_text", label="Name or notes")
    method = filters.CharFilter(label="Method")
    state = filters.ChoiceFilter("batch__state", choices=State.choices, label="Status", empty_label="any")
    cohort = filters.CharFilter("cohort__name", label="Cohort")
    author = filters.CharFilter("created_by__username", "iexact", label="Author")
    archived = filters.ChoiceFilter(method="by_archive", choices=YES_NO)

    def by_archive(self, runs: QuerySet[Run], _: str, answer: str) -> QuerySet[Run]:
        return runs.filter(archived=answer == "yes")

    def by_text(self, runs: QuerySet[Run], _: str, text: str) -> QuerySet[Run]:
        return runs.filter(Q(name__icontains=text) | Q(notes__icontains=text))
