from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from studies.management.base import PlainCommand
from studies.services.backups import back_up


class Command(PlainCommand):
    help = "Write the database and the files to one zip. The site can stay in use."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        back_up(path=options["file"])
        self.say(f"Wrote {options['file']}. It holds patient data and is not encrypted.")
