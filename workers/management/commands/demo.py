import secrets
import sys
import threading
import webbrowser
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.utils.text import slugify

from studies.images.borders import usual_borders
from studies.management.base import PlainCommand
from studies.models import Role, Study
from workers import demo
from workers.management.serving import serve


class Command(PlainCommand):
    help = "Make a synthetic study with runs, a model and a reader study, or run `color` on FOLDER. Then serve it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", nargs="?", type=Path, help="images, a table of diagnoses, and masks if you have them"
        )
        parser.add_argument("--no-serve", action="store_true")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, **options: Any) -> None:
        study = self.real_study(options["folder"]) if options["folder"] else demo.demo_study()
        account = demo.account_for(study, "demo", Role.OWNER)
        if options["folder"]:
            self.run_color(study)
        else:
            demo.fill(study, account, self.say)
        password = secrets.token_urlsafe(12)
        account.set_password(password)
        account.save()
        self.stdout.write(f"\nUsername: demo\nPassword: {password}")
        if options["no_serve"]:
            return self.stdout.write(f'To see it: DERMASTUDY_HOME="{settings.HOME}" dermastudy serve')

        def greet(address: str) -> None:
            url = address + study.get_absolute_url()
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

    def run_color(self, study: Study) -> None:
        if not study.cohorts.filter(name=demo.COHORT).exists():
            self.say("Looking for duplicates and freezing a cohort…")
            classes = ("--positive", "melanoma", "--negative", "nevus")
            call_command("freeze", study.slug, demo.COHORT, *classes, borders=usual_borders(study))
        self.say("Running the color experiment…")
        call_command("experiment", study.slug, demo.COHORT, "color", name=demo.RUNS["color"])
