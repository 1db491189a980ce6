from typing import Any

from django import forms
from django.db.models import QuerySet

from studies.models import Site


class OtherSiteForm(forms.Form):
    site = forms.ModelChoiceField(Site.objects.none(), to_field_name="name", label="To the site")
    same_ids = forms.BooleanField(required=False, label="An id that both sites have is the same patient or lesion")

    def __init__(self, sites: QuerySet[Site], *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["site"].queryset = sites


class TypedNameForm(forms.Form):
    typed_name = forms.CharField(label="The study's short name", widget=forms.TextInput({"autocomplete": "off"}))
