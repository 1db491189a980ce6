from argparse import ArgumentParser
from typing import Any

from studies.accounts.invitations import first_administrator_token, join_path
from studies.management.base import PlainCommand
from workers.management.serving import serve


class Command(PlainCommand):
    help = "Serve the site, with local workers when no broker is set."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="for other machines, also set DERMASTUDY_URL")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, **options: Any) -> None:
        serve(options["host"], options["port"], self.greet)

    def greet(self, address: str) -> None:
        self.stdout.write(f"Serving on {address} (Ctrl-C stops it)")
        if token := first_administrator_token():
            self.stdout.write(f"Create the first administrator at {address}{join_path(token)}")
        self.stdout.flush()
