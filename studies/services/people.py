"""Accounts, roles, one-time links and API tokens."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from axes.utils import reset as reset_lockout
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from knox.models import AuthToken

from studies import rights
from studies.errors import Refusal
from studies.models import Invitation, Membership, Role, Site, Study
from studies.rights import Actor
from studies.services import audit
from studies.services.studies import lock

LINK_LIFETIME = timedelta(days=7)


def create_account(*, username: str) -> User:
    """An account that cannot log in until a link sets its password."""
    account = User(username=username)
    account.set_unusable_password()
    try:
        account.full_clean()
    except ValidationError as error:
        raise Refusal(f"{username!r} cannot be a username. {error.messages[0]}") from None
    account.save()
    return account


def check_role(study: Study, role: str, site: Site | None) -> None:
    if role not in Role.values:
        raise Refusal(f"There is no role {role!r}. The roles are {', '.join(Role.values)}.")
    if role == Role.CONTRIBUTOR and (site is None or site.study_id != study.pk):
        raise Refusal("A contributor needs one of the study's sites.")
    if role != Role.CONTRIBUTOR and site:
        raise Refusal("Only a contributor is tied to a site.")


def _add_membership(user: Actor, study: Study, account: User, role: str, site: Site | None) -> Membership:
    membership, created = Membership.objects.get_or_create(study=study, user=account, role=role, site=site)
    if created:
        audit.record(study, user, "role given", account.username, after={"role": role, "site": site and site.name})
    return membership


@transaction.atomic
def give_role(*, user: Actor, study: Study, account: User, role: str, site: Site | None = None) -> Membership:
    rights.require_role(user, study, rights.OWNERS)
    check_role(study, role, site)
    return _add_membership(user, study, account, role, site)


@transaction.atomic
def remove_role(*, user: Actor, membership: Membership) -> None:
    study = membership.study
    rights.require_role(user, study, rights.OWNERS)
    lock(study)
    if membership.role == Role.OWNER:
        if not study.memberships.filter(role=Role.OWNER).exclude(pk=membership.pk).exists():
            raise Refusal("A study keeps at least one owner. Make someone else an owner first.")
        study.invitations.filter(created_by=membership.user).delete()
    before = {"role": membership.role, "site": membership.site and membership.site.name}
    audit.record(study, user, "role removed", membership.user.username, before=before)
    membership.delete()


def _new_link(**details: Any) -> str:
    token = secrets.token_urlsafe(32)
    Invitation.objects.create(token_hash=_digest(token), expires_at=timezone.now() + LINK_LIFETIME, **details)
    return reverse("join", args=[token])


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@transaction.atomic
def invite(*, user: Actor, study: Study, role: str, site: Site | None = None) -> str:
    """The path of a link that gives the role to whoever opens it first."""
    rights.require_role(user, study, rights.OWNERS)
    check_role(study, role, site)
    audit.record(study, user, "invitation made", role, after={"site": site and site.name})
    return _new_link(study=study, role=role, site=site, created_by=user)


def unclaimed_accounts(study: Study) -> QuerySet[User]:
    """Accounts that an owner may hand out: never used, and good for nothing beyond this study."""
    elsewhere = Membership.objects.exclude(study=study).values("user")
    unused = User.objects.filter(last_login=None, password__startswith="!", is_superuser=False, auth_token_set=None)
    return unused.filter(pk__in=study.memberships.values("user")).exclude(pk__in=elsewhere)


@transaction.atomic
def invite_account(*, user: Actor, study: Study, account: User) -> str:
    """The path of a link for a grader who so far is only a name in an imported table."""
    rights.require_role(user, study, rights.OWNERS)
    rights.require(unclaimed_accounts(study), account.pk)
    audit.record(study, user, "invitation made", account.username)
    return _new_link(study=study, user=account, created_by=user)


@transaction.atomic
def revoke_invitation(*, user: Actor, study: Study, invitation: Invitation) -> None:
    rights.require_role(user, study, rights.OWNERS)
    audit.record(study, user, "invitation revoked", invitation.role or invitation.user)
    study.invitations.filter(pk=invitation.pk).delete()


def login_link(*, account: User) -> str:
    """For the command line: the path of a link that sets the account's password."""
    audit.record(None, None, "login link made", account.username)
    return _new_link(user=account)


def first_administrator_link() -> str | None:
    if User.objects.filter(is_superuser=True).exists():
        return None
    Invitation.objects.filter(administrator=True).delete()
    return _new_link(administrator=True)


def open_invitation(token: str) -> Invitation | None:
    invitation = Invitation.objects.filter(token_hash=_digest(token), expires_at__gt=timezone.now()).first()
    if invitation is None or (invitation.administrator and User.objects.filter(is_superuser=True).exists()):
        return None
    if invitation.user and invitation.study and not unclaimed_accounts(invitation.study).contains(invitation.user):
        return None
    return invitation


@transaction.atomic
def accept_invitation(*, invitation: Invitation, account: User) -> None:
    """Spend the link and save `account`, which may be new or carry a new password."""
    if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
        raise Refusal("This link has been used already.")
    account.is_superuser = account.is_staff = account.is_superuser or invitation.administrator
    account.save()
    Invitation.objects.filter(user=account).delete()
    reset_lockout(username=account.username)
    if invitation.study and invitation.role:
        _add_membership(account, invitation.study, account, invitation.role, invitation.site)


@transaction.atomic
def issue_token(*, user: Actor, account: User) -> str:
    """A new API token. Only its hash is stored."""
    audit.record(None, user, "token issued", account.username)
    return AuthToken.objects.create(account)[1]


@transaction.atomic
def revoke_tokens(*, user: User) -> None:
    audit.record(None, user, "tokens revoked", user.username)
    AuthToken.objects.filter(user=user).delete()
