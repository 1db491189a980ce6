from typing import Any

from django import forms
from django.contrib.auth.models import User

from studies.accounts import mail
from studies.models import Role, Site, Study


def last_day() -> forms.DateField:
    return forms.DateField(required=False, label="Last day", widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))


class RoleForm(forms.Form):
    account = forms.ModelChoiceField(User.objects.none(), required=False, label="Person", empty_label="Someone new")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.CONTRIBUTOR)
    site = forms.ModelChoiceField(
        Site.objects.none(), required=False, empty_label="None", help_text="For contributors."
    )
    ends_on = last_day()
    email = forms.EmailField(required=False, label="Mail the link to", max_length=254, help_text="For someone new.")

    def __init__(self, study: Study, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["account"].queryset = User.objects.filter(pk__in=study.memberships.values("user")).order_by("username")
        fields["site"].queryset = study.sites.all()
        if not mail.is_set_up():
            del fields["email"]
