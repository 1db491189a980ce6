import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from studies.core import storage
from studies.core.actors import COMMAND_LINE
from studies.core.errors import Refusal
from studies.core.processes import scratch_folder
from studies.exports.catalog import EXPORTS, export, find, runs_named
from studies.exports.query import Query
from studies.management.base import PlainCommand, find_study, named


class Command(PlainCommand):
    help = "Write a table as CSV, Parquet or xlsx; or a run's report or a cohort's archive as a zip."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("study")
        parser.add_argument(
            "table", help=", ".join(name for name in EXPORTS if name != "upload-report") + ", or a method's own"
        )
        parser.add_argument("--cohort", help="needed for its splits, unless the study has only one")
        parser.add_argument(
            "--run",
            action="append",
            default=[],
            help="needed unless the study has only one; twice or more for `comparison`. RUN:N is its result number N",
        )
        parser.add_argument("--round", help="only this round's grades, marks or agreement")
        parser.add_argument(
            "--where", action="append", default=[], metavar="RULE", help="images: only those that meet it"
        )
        parser.add_argument("--wide", action="store_true", help="features: a column for each feature")
        parser.add_argument(
            "--split",
            type=int,
            action="append",
            default=[],
            help="features: only this split. report: the split of its pictures",
        )
        parser.add_argument("--feature", action="append", default=[], help="features: only this feature")
        parser.add_argument("-o", "--output", type=Path, help="its extension sets the format (default: CSV on stdout)")

    def handle(self, *args: Any, **options: Any) -> None:
        study, table, output = find_study(options["study"]), options["table"], options["output"]
        wanted = find(table)
        cohort = named(study.cohorts.all(), "cohort", options["cohort"]) if options["cohort"] else None
        runs = study.runs.filter(cohort=cohort) if cohort else study.runs.all()
        chosen = runs_named(study, options["run"])
        if not chosen and wanted.needs == "run" and runs.count() == 1:
            chosen = {"run": runs.get()}
        if cohort is None and not chosen and wanted.needs == "cohort" and study.cohorts.count() == 1:
            cohort = study.cohorts.get()
        if wanted.is_archive and not output:
            raise Refusal(f"The {table} is a zip. Name it with -o {table}.zip.")
        round_ = named(study.rounds.all(), "round", options["round"]) if options["round"] else None
        filters = {"wide": options["wide"], "splits": options["split"], "features": options["feature"]}
        query = Query(COMMAND_LINE, study, cohort, round=round_, where=options["where"], **chosen, **filters)
        stream = export(query=query, name=table, file_type=output.suffix[1:].lower() if output else "csv")
        if output is None:
            sys.stdout.buffer.writelines(stream)
            return
        if not output.absolute().parent.is_dir():
            raise Refusal(f"There is no folder {output.parent}.")
        with scratch_folder(output.parent) as folder:
            with (folder / "export").open("wb") as file:
                file.writelines(stream)
            storage.put_in_place(folder / "export", output)
