from typing import Any

from django import forms

from studies import methods
from studies.methods.parameters import form_fields
from studies.models import Cohort, Study
from studies.services.external_scores import THRESHOLD_HELP


class NamedRunForm(forms.Form):
    cohort = forms.ModelChoiceField(Cohort.objects.none(), to_field_name="name", empty_label=None)
    name = forms.CharField(required=False, help_text="Letters, digits and hyphens. Leave it empty for a numbered name.")
    notes = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 2}), help_text="Nothing that identifies a patient."
    )

    def __init__(self, study: Study, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: Any = self.fields
        fields["cohort"].queryset = study.cohorts.order_by("-pk")


class ScoresForm(NamedRunForm):
    file = forms.FileField(label="Scores", help_text="Columns split, image and score; higher means the positive class.")
    threshold = forms.FloatField(required=False, help_text=THRESHOLD_HELP)


class ParametersForm(forms.Form):
    prefix = "set"

    def __init__(self, method: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = form_fields(methods.get(method).parameters)


class SweepForm(forms.Form):
    prefix = "sweep"
    key = forms.ChoiceField(label="Parameter", required=False)
    values = forms.CharField(required=False, help_text="One run for each. Separate them with spaces or semicolons.")

    def __init__(self, parameters: ParametersForm, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["key"].choices = [("", "No sweep"), *((field.name, field.label) for field in parameters)]
