from typing import Any

from django import forms
from django.contrib.auth.models import User

from analysis.borders.segmenters import THIRTEEN
from studies.grading.rounds import possible_graders
from studies.images.borders import border_names
from studies.models import Border, Cohort, Round, Site, Study
from studies.web.forms.rules import RULES_HELP, LinesField


class RoundForm(forms.Form):
    name = forms.CharField(help_text="Graders see it, so let it name no algorithm, diagnosis or site.")
    cohort = forms.ModelChoiceField(Cohort.objects.none(), required=False, label="Images of cohort", empty_label="Any")
    site = forms.ModelChoiceField(Site.objects.none(), required=False, label="Images of site", empty_label="Any")
    where = LinesField(label="Rules", help_text=RULES_HELP)
    limit = forms.IntegerField(
        label="At most this many images", required=False, min_value=1, help_text="Drawn at random."
    )
    only_without_border = forms.BooleanField(label="Only images with no manual border", required=False, initial=True)
    algorithms = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple, initial=list(THIRTEEN))
    graders = forms.ModelMultipleChoiceField(User.objects.none(), widget=forms.CheckboxSelectMultiple)
    grades_per_item = forms.IntegerField(label="People per item", min_value=1, initial=2)
    adjudicator = forms.ModelChoiceField(
        User.objects.none(), required=False, empty_label="You", help_text="Decides where they differ."
    )

    def __init__(self, study: Study, kind: str, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["cohort"].queryset, fields["site"].queryset = study.cohorts.filter(archived=False), study.sites.all()
        fields["graders"].queryset = fields["adjudicator"].queryset = possible_graders(study)
        fields["algorithms"].choices = [(name, name) for name in border_names(study) if name != Border.AUTO]
        if kind != Round.Kind.BORDERS:
            del fields["algorithms"]
        if kind == Round.Kind.DRAWING:
            fields["grades_per_item"].initial = 1
        del fields["adjudicator" if kind == Round.Kind.DRAWING else "only_without_border"]


class ReassignForm(forms.Form):
    giver = forms.ModelChoiceField(User.objects.none(), label="From", empty_label=None)
    taker = forms.ModelChoiceField(User.objects.none(), label="To", empty_label=None)

    def __init__(self, round_: Round, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["giver"].queryset, fields["taker"].queryset = round_.graders.all(), possible_graders(round_.study)
