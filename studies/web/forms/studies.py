from django import forms
from django.utils.text import slugify


class StudyForm(forms.Form):
    title = forms.CharField(max_length=200)
    slug = forms.CharField(
        label="Short name", required=False, help_text="For addresses and commands. Empty: made from the title."
    )
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))

    def clean_slug(self) -> str:
        return self.cleaned_data["slug"] or slugify(self.cleaned_data.get("title", ""))[:60] or "study"


class SiteForm(forms.Form):
    name = forms.CharField(label="Site name", max_length=100)


class AuditForm(forms.Form):
    actor = forms.CharField(required=False, label="Who")
    action = forms.CharField(required=False)
    subject = forms.CharField(required=False)
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="To", widget=forms.DateInput({"type": "date"}))
