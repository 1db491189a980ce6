from typing import Any

from django import forms
from django.contrib.auth.models import User

from studies.models import Role, Site, Study


class RoleForm(forms.Form):
    account = forms.ModelChoiceField(User.objects.none(), required=False, label="Person", empty_label="Someone new")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.CONTRIBUTOR)
    site = forms.ModelChoiceField(
        Site.objects.none(), required=False, empty_label="None", help_text="For contributors."
    )

    def __init__(self, study: Study, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["account"].queryset = User.objects.filter(pk__in=study.memberships.values("user")).order_by("username")
        fields["site"].queryset = study.sites.all()
