"""Who has a second factor, and who needs one."""

from datetime import datetime

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.models import User


def enrolled_at(account: User) -> datetime | None:
    apps = Authenticator.objects.filter(user=account, type=Authenticator.Type.TOTP)
    return apps.values_list("created_at", flat=True).first()


def is_lacking(account: User) -> bool:
    return settings.REQUIRE_SECOND_FACTOR and enrolled_at(account) is None
