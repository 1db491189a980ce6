"""Accounts and their roles."""

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.core.studies import lock
from studies.models import Membership, Role, Site, Study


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


def add_membership(user: Actor, study: Study, account: User, role: str, site: Site | None) -> Membership:
    membership, created = Membership.objects.get_or_create(study=study, user=account, role=role, site=site)
    if created:
        audit.record(study, user, "role given", account.username, after={"role": role, "site": site and site.name})
    return membership


@transaction.atomic
def give_role(*, user: Actor, study: Study, account: User, role: str, site: Site | None = None) -> Membership:
    rights.require_role(user, study, rights.OWNERS)
    check_role(study, role, site)
    return add_membership(user, study, account, role, site)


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


@transaction.atomic
def make_administrator(*, user: Actor, account: User) -> None:
    if not user.is_superuser:
        raise PermissionDenied("Only an administrator makes another.")
    User.objects.filter(pk=account.pk).update(is_superuser=True, is_staff=True)
    audit.record(None, user, "administrator made", account.username)
