from django import forms


class StudyForm(forms.Form):
    title = forms.CharField(max_length=200)
    slug = forms.CharField(label="Short name", help_text="For URLs and commands: letters, digits and hyphens.")
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))


class SiteForm(forms.Form):
    name = forms.CharField(label="Site name", max_length=100)
