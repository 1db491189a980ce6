from django import forms


class StudyForm(forms.Form):
    title = forms.CharField(max_length=200)
    slug = forms.CharField(label="Short name", help_text="For URLs and commands: letters, digits and hyphens.")
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))


class SiteForm(forms.Form):
    name = forms.CharField(label="Site name", max_length=100)


class AuditForm(forms.Form):
    actor = forms.CharField(required=False, label="Who")
    action = forms.CharField(required=False)
    subject = forms.CharField(required=False)
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="To", widget=forms.DateInput({"type": "date"}))
