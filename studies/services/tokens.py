"""API tokens."""

from django.contrib.auth.models import User
from django.db import transaction
from knox.models import AuthToken

from studies.rights import Actor
from studies.services import audit


@transaction.atomic
def issue_token(*, user: Actor, account: User) -> str:
    """A new API token. Only its hash is stored."""
    audit.record(None, user, "token issued", account.username)
    return AuthToken.objects.create(account)[1]


@transaction.atomic
def revoke_tokens(*, user: User) -> None:
    audit.record(None, user, "tokens revoked", user.username)
    AuthToken.objects.filter(user=user).delete()
