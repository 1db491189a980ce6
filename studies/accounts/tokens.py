"""API tokens."""

from django.contrib.auth.models import User
from django.db import transaction
from knox.models import AuthToken

from studies.core import audit
from studies.core.actors import Actor


@transaction.atomic
def issue_token(*, user: Actor, account: User) -> str:
    """A new API token. Only its hash is stored."""
    audit.record(None, user, "token issued", account.username)
    return AuthToken.objects.create(account)[1]


@transaction.atomic
def revoke_tokens(*, user: User) -> None:
    audit.record(None, user, "tokens revoked", user.username)
    AuthToken.objects.filter(user=user).delete()


class RevokeOnPasswordChange:
    """Listed among the password validators, which Django tells of every change, however it was made."""

    def validate(self, password: str, user: User | None = None) -> None:
        """Any password will do."""

    def get_help_text(self) -> str:
        return "Changing your password revokes your API tokens."

    def password_changed(self, password: str, user: User) -> None:
        has_logged_in = user.last_login is not None  # choosing a first password is no change
        if has_logged_in and AuthToken.objects.filter(user=user).exists():
            revoke_tokens(user=user)
