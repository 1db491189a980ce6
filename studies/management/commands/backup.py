from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from studies.core.errors import Refusal
from studies.management.base import PlainCommand
from studies.privacy.backups import back_up


class Command(PlainCommand):
    help = "Write the database and the files to one zip. The site can stay in use."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        report = back_up(path=options["file"])
        for line in report.rebuilt:
            self.say(f"{line}. The backup holds a good copy, and `dermastudy verify --repair` makes one here.")
        for line in report.lost:
            self.say(f"{line}, and so the backup has no good copy. Upload it again.")
        self.say(f"Wrote {options['file']}. It holds patient data and is not encrypted.")
        if report.lost:
            raise Refusal(f"It can be restored, but is not whole. Bad files: {len(report.lost):,}.")
