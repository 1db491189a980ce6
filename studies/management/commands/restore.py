from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from studies.management.base import PlainCommand
from studies.services.backups import restore


class Command(PlainCommand):
    help = "Fill an empty installation, on either database, from a backup."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        restore(path=options["file"])
        self.say("Restored.")
