from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone

from studies.accounts import invitations, people
from studies.core import rights
from studies.core.errors import Conflict
from studies.core.studies import create_site
from studies.models import Study
from studies.web.forms.people import RoleForm
from studies.web.forms.studies import SiteForm
from studies.web.links import join_path
from studies.web.pages.base import Request, page, study_action, study_page, submit


def show_link(request: Request, token: str) -> None:
    """Shown once: only its hash is kept."""
    messages.info(request, request.build_absolute_uri(join_path(token)), extra_tags="link")


@study_page(rights.OWNERS)
def people_page(request: Request, study: Study) -> HttpResponse:
    action, here = request.POST.get("action"), reverse("people", args=[study.slug])
    site_form = SiteForm(request.POST if action == "site" else None)
    role_form = RoleForm(study, request.POST if action == "role" else None)

    def add_site(data: dict) -> str:
        create_site(user=request.user, study=study, **data)
        return here

    def add_role(data: dict) -> str:
        if account := data.pop("account"):
            people.give_role(user=request.user, study=study, account=account, **data)
        else:
            show_link(request, invitations.invite(user=request.user, study=study, **data))
        return here

    return (
        submit(site_form, add_site)
        or submit(role_form, add_role)
        or page(
            request,
            "studies/people.html",
            "people",
            site_form=site_form,
            role_form=role_form,
            memberships=study.memberships.select_related("user", "site").order_by("user__username", "role"),
            unclaimed=set(invitations.unclaimed_accounts(study)),
            invitations=study.invitations.filter(expires_at__gt=timezone.now())
            .select_related("site", "user", "created_by")
            .order_by("pk"),
        )
    )


@study_action(rights.OWNERS)
def change_member(request: Request, study: Study, pk: int) -> object:
    if (membership := study.memberships.filter(pk=pk).first()) is None:
        raise Conflict("That role has been removed already.")
    if "invite" in request.POST:
        show_link(request, invitations.invite_account(user=request.user, study=study, account=membership.user))
        return None
    people.remove_role(user=request.user, membership=membership)
    return "home" if membership.user == request.user else None


@study_action(rights.OWNERS)
def revoke_invitation(request: Request, study: Study, pk: int) -> None:
    if (invitation := study.invitations.filter(pk=pk).first()) is None:
        raise Conflict("That link has been used or revoked already.")
    invitations.revoke_invitation(user=request.user, study=study, invitation=invitation)
