from argparse import ArgumentParser
from typing import Any

from studies.core.actors import COMMAND_LINE
from studies.management.base import PlainCommand, find_study, named
from studies.management.printing import print_run
from studies.runs.lifecycle import resume_run, start_run
from studies.runs.parameters import from_assignments
from workers.waiting import complete


class Command(PlainCommand):
    help = "Run a method on a cohort, wait, and print the summary. Again with the same --name, it resumes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("study")
        parser.add_argument("cohort")
        parser.add_argument("method", help="its name; a wrong one lists them all")
        parser.add_argument("--name", default="", metavar="RUN")
        parser.add_argument(
            "--set", action="append", default=[], metavar="KEY=VALUE", help="a wrong KEY lists them all"
        )
        parser.add_argument("--notes", default="")
        parser.add_argument("--processes", type=int, help="local worker processes (default: one per core)")

    def handle(self, *args: Any, **options: Any) -> None:
        cohort = named(find_study(options["study"]).cohorts.all(), "cohort", options["cohort"])
        given, method = from_assignments(options["set"]), options["method"]
        if run := cohort.study.runs.filter(name=options["name"]).first():
            resume_run(user=COMMAND_LINE, run=run, cohort=cohort, method=method, parameters=given)
        else:
            run = start_run(
                user=COMMAND_LINE,
                cohort=cohort,
                method=method,
                name=options["name"],
                parameters=given,
                notes=options["notes"],
            )
        complete(run.batch, options["processes"])
        print_run(self.stdout, run)
