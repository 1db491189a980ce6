import re

import pytest

from tests import making
from tests.installation import PASSWORD
from tests.peers import MailServer, Provider

pytestmark = pytest.mark.slow

OWNER = ("owner", "--study", "pilot", "--role", "owner")


def start(installation, tmp_path, **variables):
    installation.env |= variables | {"DERMASTUDY_PATIENCE_SECONDS": "1.5"}
    installation.run("ingest", "pilot", making.write_files(tmp_path / "in", making.study_files(8)))
    installation.serve()


def invite(owner, role, **fields):
    owner.page.goto("/studies/pilot/people/")
    owner.fill(Role=role, **fields)
    owner.click("Give role")


def secret(someone):
    return someone.page.locator("code.secret").inner_text()


def link_in(text):
    return re.search(r"http\S+", text)[0]


def log_in(someone, name, password=PASSWORD):
    someone.page.goto("/login/")
    someone.fill(Username=name, Password=password)
    someone.click("Log in")


def test_single_sign_on(installation, person, tmp_path):
    with Provider() as provider:
        start(installation, tmp_path, **provider.variables)
        owner, ada = person(*OWNER), person()
        installation.sql("UPDATE auth_user SET email = 'owner@example.org'")
        provider.person = {
            "sub": "1",
            "preferred_username": "owner",
            "email": "owner@example.org",
            "email_verified": True,
        }
        ada.page.goto("/")
        ada.look("login-sso")
        ada.click("Continue with Hospital ID")
        ada.sees("has no account here")
        assert provider.asked["prompt"] == "login"  # or the provider would let in whoever used this browser last

        invite(owner, "Analyst")
        ada.page.goto(secret(owner))
        ada.look("join-sso")
        for provider.mood in ("refuses", "hangs", "hangs later"):
            with ada.page.expect_response(lambda reply: "/join/" in reply.url):
                ada.page.get_by_text("Continue with Hospital ID").click()
            ada.sees("did not work: it refused, or did not answer. Your link still works.")
        provider.mood = ""
        ada.click("Continue with Hospital ID")
        ada.sees("What to do next")
        roles = "SELECT username, role FROM studies_membership JOIN auth_user u ON u.id = user_id ORDER BY username"
        assert installation.sql(roles) == [("owner", "owner"), ("owner-1", "analyst")]

        ada.click("owner-1", "Set up a second factor")
        key = secret(ada)
        ada.fill(Authenticator_code=making.authenticator_code(key))
        ada.click("Turn it on", "Log out")
        provider.person = {"sub": "1", "email": "renamed@example.org"}
        ada.click("Continue with Hospital ID")
        ada.fill(Code=making.authenticator_code(key, 1))
        ada.click("Continue", "owner-1")
        ada.sees("You can log in with Hospital ID")

        provider.person = {"sub": "2"}
        owner.click("owner", "Connect Hospital ID")
        owner.sees("You can log in with Hospital ID")
        owner.click("Log out", "Continue with Hospital ID")
        owner.sees("Owner · 8 images")


def test_mail(installation, person, tmp_path):
    with MailServer() as server:
        start(installation, tmp_path, **server.variables)
        owner, grader = person(*OWNER), person()
        for server.mood in ("refuses", "hangs"):
            invite(owner, "Analyst", Mail_the_link_to="lost@example.org")
            owner.sees("No mail was sent: the mail server refused it, or did not answer. The invitation stands.")
            grader.page.goto(secret(owner))
            grader.sees("You are invited as analyst")
        server.mood = ""
        invite(owner, "Grader", Mail_the_link_to="grader@example.org", Last_day="2999-12-31")
        owner.look("people")
        grader.join(link_in(server.next_mail("grader@example.org", "You are invited to a study")), "grader")
        owner.click("owner", "Change your address")
        owner.fill(Address="owner@example.org")
        owner.click("Save")
        owner.page.goto(link_in(server.next_mail("owner@example.org", "Confirm your address")))
        owner.look("account")

        owner.page.goto("/studies/pilot/new-round/drawing/")
        owner.fill(Name="chart0", grader=True, **{"Only images with no manual border": False})
        owner.click("Start round")
        notices = [server.next_mail("grader@example.org", "Work is waiting for you")]
        installation.run("freeze", "pilot", "main", "--positive", "melanoma", "--negative", "nevus", "--splits", 2)
        installation.api("owner", "pilot")("runs/", {"cohort": "main", "method": "milia", "name": "chart1"})
        notices.append(server.next_mail("owner@example.org", "Your run has ended"))
        assert not re.search("chart|photo|IM-|North", "".join(notices))

        grader.click("Log out", "Lost your password?")
        grader.fill(Username_or_address="Grader@example.org")
        grader.click("Send a link")
        grader.join(link_in(server.next_mail("grader@example.org", "Choose a new password")))
        grader.sees("Your studies")


def test_with_passwords_off_the_first_link_leads_to_single_sign_on(installation, person, tmp_path):
    with Provider() as provider:
        start(installation, tmp_path, DERMASTUDY_PASSWORDS="off", **provider.variables)
        provider.person = {"sub": "1"}
        owner = person()
        owner.page.goto(installation.run("user", *OWNER).strip())
        owner.look("join-no-passwords")
        owner.click("Continue with Hospital ID")
        owner.sees("Your studies")
        owner.click("Log out")
        assert owner.page.locator("input[type=password]").count() == 0
        owner.look("login-no-passwords")


def test_a_required_second_factor_is_set_up_used_and_recovered(installation, person, tmp_path):
    start(installation, tmp_path, DERMASTUDY_REQUIRE_SECOND_FACTOR="1")

    def set_up(someone):
        someone.sees("Scan this")
        key = secret(someone)
        someone.look("factor-set-up")
        someone.fill(Authenticator_code=making.authenticator_code(key))
        someone.click("Turn it on")
        return key, someone.page.locator("li code").all_inner_texts()

    def give(someone, code):
        someone.fill(Code=code)
        someone.click("Continue")

    owner = person(*OWNER)
    owner.page.goto("/studies/pilot/")
    key, recovery_codes = set_up(owner)
    owner.look("recovery-codes")
    owner.click("Done", "Log out")
    log_in(owner, "owner")
    owner.look("factor-code")
    give(owner, code := making.authenticator_code(key, 1))
    owner.sees("Your studies")
    owner.click("Log out")
    log_in(owner, "owner")
    give(owner, code)
    owner.sees("Incorrect code")
    give(owner, recovery_codes[0])
    owner.sees("Your studies")
    owner.click("owner", "Use a new phone")
    assert set_up(owner)[0] != key
    owner.sees("Your new phone is set up")
    owner.click("Log out")

    administrator = person("administrator", "--admin")
    set_up(administrator)
    administrator.click("Accounts")
    administrator.look("accounts")
    administrator.click("owner", "Make a login link")
    owner.join(secret(administrator))
    give(owner, recovery_codes[0])
    owner.sees("Incorrect code")
    administrator.click("They have lost their second factor…")
    administrator.look("person")
    administrator.click("Remove the second factor")
    log_in(owner, "owner")
    set_up(owner)
    owner.page.goto("/studies/pilot/")
    owner.sees("What to do next")
