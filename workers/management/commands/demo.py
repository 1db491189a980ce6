import secrets
import sys
import tempfile
import threading
import webbrowser
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.utils.text import slugify

from studies.accounts import people
from studies.core.actors import COMMAND_LINE
from studies.core.errors import Refusal
from studies.core.studies import create_study
from studies.management.base import PlainCommand
from studies.models import Role, Study
from workers.management.serving import serve
from workers.synthetic import write_synthetic

IMAGES = 84
COHORT, RUN = "melanoma-nevus", "color-1"


class Command(PlainCommand):
    help = "Make a synthetic study (or one from FOLDER), run the color experiment, and serve it on this machine."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", nargs="?", type=Path, help="images, a table of diagnoses, and masks if you have them"
        )
        parser.add_argument("--no-serve", action="store_true")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, **options: Any) -> None:
        study = self.real_study(options["folder"]) if options["folder"] else self.synthetic_study()
        if not study.cohorts.filter(name=COHORT).exists():
            has_masks = study.images.exclude(border=None).count() * 2 > study.images.count()
            self.say("Looking for duplicates and freezing a cohort…")
            classes = ("--positive", "melanoma", "--negative", "nevus")
            call_command("freeze", study.slug, COHORT, *classes, borders="manual" if has_masks else "auto")
        self.say("Running the color experiment…")
        call_command("experiment", study.slug, COHORT, "color", name=RUN)
        password = secrets.token_urlsafe(12)
        account = User.objects.filter(username="demo").first() or people.create_account(username="demo")
        account.set_password(password)
        account.save()
        people.give_role(user=COMMAND_LINE, study=study, account=account, role=Role.OWNER)
        self.stdout.write(f"\nUsername: demo\nPassword: {password}")
        if options["no_serve"]:
            return self.stdout.write(f'To see it: DERMASTUDY_HOME="{settings.HOME}" dermastudy serve')

        def greet(address: str) -> None:
            url = address + study.runs.get(name=RUN).get_absolute_url()
            self.stdout.write(f"Open {url} (Ctrl-C stops the server)")
            self.stdout.flush()
            if sys.stdout.isatty():
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        return serve("127.0.0.1", options["port"], greet)

    def real_study(self, folder: Path) -> Study:
        slug = f"demo-{slugify(folder.resolve().name)}"[:60]
        try:
            call_command("ingest", slug, str(folder))
        except CommandError as error:
            if not Study.objects.filter(slug=slug).exists():
                raise
            self.say(f"{error} Going on with the rest.")
        return Study.objects.get(slug=slug)

    def synthetic_study(self) -> Study:
        study = Study.objects.filter(slug="demo").first() or create_study(
            user=COMMAND_LINE,
            slug="demo",
            title="Synthetic demo",
            description="Generated images of no real person.",
            synthetic=True,
        )
        if not study.synthetic:
            raise Refusal("This DERMASTUDY_HOME has a real study named demo. Unset DERMASTUDY_HOME for the demo.")
        if study.images.count() < IMAGES:
            self.say("Generating lesions at three sites…")
            with tempfile.TemporaryDirectory() as folder:
                write_synthetic(Path(folder), IMAGES)
                call_command("ingest", study.slug, folder)
        return study
