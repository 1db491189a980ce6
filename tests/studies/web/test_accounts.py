from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from knox.models import AuthToken

from studies.accounts import invitations, people, tokens
from studies.accounts.invitations import join_path
from studies.core.actors import COMMAND_LINE
from studies.core.errors import Refusal
from studies.models import Invitation
from tests.making import PASSWORD, member, new_study, site_of

SIGN_UP = {"username": "new", "password1": PASSWORD, "password2": PASSWORD}


def test_an_invitation_works_once_and_only_its_hash_is_kept(empty_study, client):
    link = join_path(
        invitations.invite(user=COMMAND_LINE, study=empty_study, role="contributor", site=site_of(empty_study, "North"))
    )
    assert link.split("/")[2] not in str(Invitation.objects.values())
    assert [client.get(link).status_code, client.post(link, SIGN_UP).status_code, client.get(link).status_code] == [
        200,
        302,
        404,
    ]
    assert str(empty_study.memberships.get()) == "new as contributor at North"


def test_an_expired_link_is_dead(empty_study, client):
    link = join_path(invitations.invite(user=COMMAND_LINE, study=empty_study, role="owner"))
    Invitation.objects.update(expires_at=timezone.now())
    assert client.post(link, SIGN_UP).status_code == 404


def test_the_first_administrator_is_made_once(db, client):
    client.post(join_path(invitations.first_administrator_token()), SIGN_UP)
    assert User.objects.get().is_superuser and invitations.first_administrator_token() is None


def test_an_owners_login_link_dies_when_the_account_gains_another_study(empty_study):
    account = people.create_account(username="rater")
    member(empty_study, "grader", "rater")
    token = invitations.invite_account(user=COMMAND_LINE, study=empty_study, account=account)
    assert invitations.open_invitation(token)
    member(new_study("other"), "owner", "rater")
    assert invitations.open_invitation(token) is None


def test_a_study_keeps_an_owner(empty_study):
    with pytest.raises(Refusal, match="at least one owner"):
        people.remove_role(user=COMMAND_LINE, membership=member(empty_study, "owner").memberships.get())


def test_logins_are_throttled(empty_study, client):
    member(empty_study, "owner")
    statuses = [
        client.post("/login/", {"username": "owner", "password": p}).status_code for p in ["wrong"] * 5 + [PASSWORD]
    ]
    assert statuses == [200] * 4 + [429] * 2


def test_tokens_are_hashed_and_expire(empty_study, client):
    token = tokens.issue_token(user=COMMAND_LINE, account=member(empty_study, "analyst"))
    headers = {"Authorization": f"Token {token}"}
    assert (
        token not in str(AuthToken.objects.values()) and client.get("/api/studies/", headers=headers).status_code == 200
    )
    AuthToken.objects.update(expiry=AuthToken.objects.get().expiry - timedelta(days=90))
    assert client.get("/api/studies/", headers=headers).status_code == 401


def test_pages_forbid_foreign_scripts_and_caching_and_show_text_as_text(empty_study, client):
    client.force_login(member(empty_study, "owner"))
    site_of(empty_study, "<script>alert(1)</script>")
    page = client.get("/studies/pilot/")
    assert "default-src 'self'" in page["Content-Security-Policy"] and "no-store" in page["Cache-Control"]
    assert "&lt;script&gt;alert" in page.text and "<script>alert" not in page.text
