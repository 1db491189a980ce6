from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User

from studies.accounts.tokens import issue_token
from studies.core.actors import COMMAND_LINE
from studies.management.base import PlainCommand, named


class Command(PlainCommand):
    help = "Print a new API token. It is shown this once, and expires after 90 days."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--name", default="", help="what it is for")
        parser.add_argument("--read-only", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        account = named(User.objects.all(), "user", options["user"], "username")
        self.stdout.write(
            issue_token(user=COMMAND_LINE, account=account, name=options["name"], read_only=options["read_only"])
        )
