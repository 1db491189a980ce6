from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from studies.accounts import invitations, people
from studies.core.actors import COMMAND_LINE
from studies.core.errors import Refusal
from studies.management.base import PlainCommand, find_study, named
from studies.models import Role
from studies.web.links import join_path


class Command(PlainCommand):
    help = "Make or find an account, and print a one-time link that sets its password and logs it in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--study")
        parser.add_argument("--role", choices=Role.values)
        parser.add_argument("--site", help="a contributor's site, unless the study has only one")
        parser.add_argument("--admin", action="store_true", help="make the account an administrator of every study")

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> None:
        if bool(options["study"]) != bool(options["role"]) or (options["site"] and not options["study"]):
            raise Refusal("Give --study and --role together.")
        account = User.objects.filter(username=options["name"]).first() or people.create_account(
            username=options["name"]
        )
        if options["study"]:
            study = find_study(options["study"])
            site = named(study.sites.all(), "site", options["site"]) if options["site"] else None
            if site is None and options["role"] == Role.CONTRIBUTOR and study.sites.count() == 1:
                site = study.sites.get()
            people.give_role(user=COMMAND_LINE, study=study, account=account, role=options["role"], site=site)
        if options["admin"]:
            people.make_administrator(user=COMMAND_LINE, account=account)
        self.stdout.write(settings.SITE_URL + join_path(invitations.login_token(account=account)))
