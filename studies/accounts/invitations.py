"""One-time links, which give a role or set a password."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from axes.utils import reset as reset_lockout
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from studies.accounts.people import add_membership, check_role
from studies.core import audit, rights
from studies.core.actors import COMMAND_LINE, Actor, account_of
from studies.core.errors import Refusal
from studies.models import Invitation, Membership, Site, Study

LINK_LIFETIME = timedelta(days=7)


def _new_token(**details: Any) -> str:
    token = secrets.token_urlsafe(32)
    Invitation.objects.create(token_hash=_digest(token), expires_at=timezone.now() + LINK_LIFETIME, **details)
    return token


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@transaction.atomic
def invite(*, user: Actor, study: Study, role: str, site: Site | None = None) -> str:
    """The token of a link that gives the role to whoever opens it first."""
    rights.require_role(user, study, rights.OWNERS)
    check_role(study, role, site)
    audit.record(study, user, "invitation made", role, after={"site": site and site.name})
    return _new_token(study=study, role=role, site=site, created_by=account_of(user))


def unclaimed_accounts(study: Study) -> QuerySet[User]:
    """Accounts that an owner may hand out: never used, and good for nothing beyond this study."""
    elsewhere = Membership.objects.exclude(study=study).values("user")
    unused = User.objects.filter(last_login=None, password__startswith="!", is_superuser=False, auth_token_set=None)
    return unused.filter(pk__in=study.memberships.values("user")).exclude(pk__in=elsewhere)


@transaction.atomic
def invite_account(*, user: Actor, study: Study, account: User) -> str:
    """The token of a link for a grader who so far is only a name in an imported table."""
    rights.require_role(user, study, rights.OWNERS)
    rights.require(unclaimed_accounts(study), account.pk)
    audit.record(study, user, "invitation made", account.username)
    return _new_token(study=study, user=account, created_by=account_of(user))


@transaction.atomic
def revoke_invitation(*, user: Actor, study: Study, invitation: Invitation) -> None:
    rights.require_role(user, study, rights.OWNERS)
    audit.record(study, user, "invitation revoked", invitation.role or invitation.user)
    study.invitations.filter(pk=invitation.pk).delete()


def login_token(*, account: User) -> str:
    """For the command line: the token of a link that sets the account's password."""
    audit.record(None, COMMAND_LINE, "login link made", account.username)
    return _new_token(user=account)


def first_administrator_token() -> str | None:
    if User.objects.filter(is_superuser=True).exists():
        return None
    Invitation.objects.filter(administrator=True).delete()
    return _new_token(administrator=True)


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
        add_membership(account, invitation.study, account, invitation.role, invitation.site)
