from typing import Any

from django import forms

from studies.methods.external.uploading import THRESHOLD_HELP
from studies.models import Cohort, Study
from studies.runs import registry
from studies.runs.parameters import form_fields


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
    file = forms.FileField(
        label="Scores",
        help_text="The scores.csv of the cohort's download, filled in; or columns split, image and score.",
    )
    threshold = forms.FloatField(required=False, help_text=THRESHOLD_HELP)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: Any = self.fields
        fields["cohort"].empty_label = "Choose the cohort that the scores were made for"


class ParametersForm(forms.Form):
    prefix = "set"

    def __init__(self, method: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = form_fields(registry.get(method).parameters)


class SweepForm(forms.Form):
    prefix = "sweep"
    key = forms.ChoiceField(label="Parameter", required=False)
    values = forms.CharField(required=False, help_text="One run for each. Separate them with spaces or semicolons.")

    def __init__(self, parameters: ParametersForm, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["key"].choices = [("", "No sweep"), *((field.name, field.label) for field in parameters)]

    def clean(self) -> None:
        key, values = (self.cleaned_data.get(name) for name in ("key", "values"))
        if values and not key:
            self.add_error("key", "Choose the parameter that these values are for, or clear them.")
        if key and not values:
            self.add_error("values", "Give the values to try.")
