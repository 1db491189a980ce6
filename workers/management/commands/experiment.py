from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from studies.core.errors import Refusal
from studies.jobs import batches
from studies.management.base import PlainCommand, find_study, named
from studies.management.printing import print_run
from studies.models import Cohort, Run, State
from studies.runs import registry
from studies.runs.context import RunContext
from studies.runs.lifecycle import start_run
from studies.runs.parameters import from_assignments, resolve
from workers.waiting import complete


class Command(PlainCommand):
    help = "Run a method on a cohort, wait, and print the summary. Again with the same --name, it resumes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("study")
        parser.add_argument("cohort")
        parser.add_argument("method", help=", ".join(registry.STARTABLE))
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
            resume(run, cohort, method, given)
        else:
            run = start_run(
                user=None, cohort=cohort, method=method, name=options["name"], parameters=given, notes=options["notes"]
            )
        complete(run.batch, options["processes"])
        print_run(self.stdout, run)


def resume(run: Run, cohort: Cohort, method: str, given: dict[str, str]) -> None:
    if (run.cohort, run.method) != (cohort, method):
        raise Refusal(f"{run} is a {run.method} run on {run.cohort}. Choose another --name.")
    context = RunContext(run)
    asked = asdict(resolve(context.method.parameters, given))
    if changed := [key for key in given if asked[key] != getattr(context.parameters, key)]:
        raise Refusal(f"{run} was started with another {changed[0]}. Choose another --name.")
    if run.batch.state in (State.FAILED, State.CANCELLED):
        batches.retry(user=None, batch=run.batch)
