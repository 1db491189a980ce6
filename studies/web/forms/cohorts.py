from typing import Any

from django import forms

from studies.cohorts.freezing import Recipe, freeze_cohort
from studies.core.actors import Actor
from studies.models import Border, Cohort, Study

SUGGESTED = {"list": "diagnoses"}


class CohortForm(forms.Form):
    name = forms.CharField(help_text="Letters, digits and hyphens.")
    positive = forms.CharField(
        label="Positive class",
        required=False,
        initial="melanoma",
        widget=forms.TextInput(SUGGESTED),
        help_text="A diagnosis, with its subtypes. Join several with +. Clear both classes for an unlabelled cohort.",
    )
    negative = forms.CharField(
        label="Negative class", required=False, initial="nevus", widget=forms.TextInput(SUGGESTED)
    )
    borders = forms.CharField(initial=Border.MANUAL, max_length=60, help_text="Which borders the cohort freezes.")
    per_class = forms.IntegerField(label="Images per class", required=False, help_text="Empty takes all.")
    splits = forms.IntegerField(initial=Recipe.splits)
    test_percent = forms.IntegerField(label="Test side (%)", initial=Recipe.test_percent)
    seed = forms.IntegerField(initial=Recipe.seed)
    by_site = forms.BooleanField(
        label="Leave one site out", required=False, help_text="One split per site, in place of random ones."
    )
    splits_file = forms.FileField(required=False, help_text="Or bring your own: columns split, image and part.")

    def freeze(self, user: Actor, study: Study) -> Cohort:
        data = {key: self.cleaned_data[key] for key in CohortForm.base_fields}
        name, file = data.pop("name"), data.pop("splits_file")
        classes: dict[str, Any] = {
            key: tuple(term for term in data[key].split("+") if term.strip()) for key in ("positive", "negative")
        }
        return freeze_cohort(
            user=user,
            study=study,
            name=name,
            recipe=Recipe(**data | classes),
            splits_file=file.read() if file else None,
        )
