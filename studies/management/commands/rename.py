from argparse import ArgumentParser
from typing import Any

from studies.core.actors import COMMAND_LINE
from studies.images import renaming
from studies.management.base import PlainCommand, find_study, site_named


class Command(PlainCommand):
    help = "Correct a site's id of a patient or a lesion, or an image's name. All that is recorded of it stays with it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("study")
        parser.add_argument("--site", required=True)
        kinds = parser.add_mutually_exclusive_group(required=True)
        for kind in renaming.KINDS:
            kinds.add_argument(f"--{kind}", dest="kind", action="store_const", const=kind)
        parser.add_argument("old", metavar="OLD")
        parser.add_argument("new", metavar="NEW")
        parser.add_argument("--join", action="store_true", help="if NEW exists, make the two one, for good")

    def handle(self, *args: Any, **options: Any) -> None:
        site = site_named(find_study(options["study"]), options["site"])
        given = {name: options[name] for name in ("kind", "old", "new", "join")}
        self.stdout.write(renaming.rename(user=COMMAND_LINE, site=site, **given))
