"""Login links, second factors, and switching passwords off."""

from datetime import timedelta

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from studies.accounts import administration, invitations
from studies.accounts.invitations import join_path
from studies.core import audit
from studies.core.actors import COMMAND_LINE
from studies.models import AuditEvent, Invitation
from tests.making import PASSWORD, authenticator_code, member
from tests.pages import form_with


@pytest.fixture
def owner(empty_study):
    return member(empty_study, "owner")


def works(token):
    return Client().get(join_path(token)).status_code == 200


def log_in(client, code=None):
    client.post("/login/", {"username": "owner", "password": PASSWORD})
    return client.post("/login/code/", {"code": code}) if code else None


def is_in(client):
    return client.get("/studies/pilot/").status_code == 200


@pytest.mark.parametrize("end", ["revoked", "a newer link", "a new password"])
def test_a_login_link_ends(owner, client, end):
    token = invitations.login_token(account=owner)
    assert works(token)
    if end == "revoked":
        client.force_login(User.objects.create_superuser("administrator"))
        form_with(client.get(f"/accounts/{owner.pk}/"), "Revoke it").send(client, "Revoke it")
    elif end == "a newer link":
        assert works(invitations.login_token(account=owner))
    else:
        owner.set_password("another horse battery")
        owner.save()
    assert not works(token)


def test_an_invitation_past_its_last_day_makes_no_account(empty_study):
    token = invitations.invite(user=COMMAND_LINE, study=empty_study, role="analyst", ends_on=timezone.localdate())
    assert works(token)
    Invitation.objects.update(ends_on=timezone.localdate() - timedelta(days=1))
    Client().post(join_path(token), {"username": "late", "password1": PASSWORD, "password2": PASSWORD})
    assert not User.objects.exists()


def test_the_admin_changes_accounts_only_through_audited_actions(owner, client):
    client.force_login(User.objects.create_superuser("administrator"))
    assert client.post(f"/admin/auth/user/{owner.pk}/change/", {"is_superuser": "on"}).status_code == 403
    client.post("/admin/auth/user/", {"action": "make_administrator", "_selected_action": owner.pk})
    assert User.objects.get(pk=owner.pk).is_superuser
    assert AuditEvent.objects.values_list("actor", "subject").get(action="administrator made") == (
        "administrator",
        "owner",
    )


def test_the_audit_page_shows_an_entry_whole(empty_study, owner, client):
    audit.record(empty_study, owner, "something long", "x", after=["word"] * 100 + ["the end"])
    client.force_login(owner)
    assert "the end" in client.get("/studies/pilot/audit/").text


def test_a_required_factor_can_be_moved_to_a_new_phone(owner, client, settings):
    settings.REQUIRE_SECOND_FACTOR = True
    TOTP.activate(owner, old := generate_totp_secret())
    log_in(client, authenticator_code(old))
    new = client.get("/account/second-factor/replace/").context["form"].secret
    assert client.post("/account/second-factor/replace/", {"code": "000000"}).status_code == 200
    client.post("/account/second-factor/replace/", {"code": authenticator_code(new)})
    assert is_in(client) and not {old, new} & set(Authenticator.objects.get().data.values())
    for key, is_let_in in ((old, False), (new, True)):
        log_in(other := Client(), authenticator_code(key, 1))
        assert is_in(other) == is_let_in


@pytest.mark.parametrize("help_given", ["link", "removal"])
def test_an_administrators_help_ends_the_lock_after_wrong_codes(owner, client, help_given):
    TOTP.activate(owner, key := generate_totp_secret())
    for code in ["000000"] * 5 + [authenticator_code(key)]:
        log_in(client, code)
    assert not is_in(client)
    if help_given == "link":
        invitations.login_token(account=owner)
    else:
        administration.remove_second_factor(user=COMMAND_LINE, account=owner)
        TOTP.activate(owner, key)
    log_in(client, authenticator_code(key))
    assert is_in(client)


def test_with_passwords_off_none_is_taken_or_set(empty_study, owner, client, settings):
    settings.PASSWORDS = False
    log_in(client)
    assert not is_in(client) and 'type="password"' not in client.get("/login/").text
    link = join_path(invitations.invite(user=COMMAND_LINE, study=empty_study, role="analyst"))
    assert 'type="password"' not in client.get(link).text
    client.post(link, {"username": "new", "password1": PASSWORD, "password2": PASSWORD})
    assert User.objects.get() == owner
    client.force_login(owner)
    client.post(
        "/account/", {"old_password": PASSWORD, "new_password1": "a" + PASSWORD, "new_password2": "a" + PASSWORD}
    )
    assert User.objects.get().check_password(PASSWORD)
