import socket
import time
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from studies.core.errors import Refusal
from studies.jobs.batches import live_workers
from studies.management.base import PlainCommand
from workers.management.serving import stop_cleanly_on_sigterm
from workers.supervisor import core_count, running_workers


class Command(PlainCommand):
    help = "Work on queued jobs, through Celery when a broker is set, and recover the jobs of lost workers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--processes", type=int, default=core_count(), help="default: one per core")
        parser.add_argument("--check", action="store_true", help="only tell whether this machine's worker is alive")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["check"]:
            if not live_workers().filter(name__startswith=f"{socket.gethostname()}-").exists():
                raise Refusal("No worker is running on this machine.")
            return
        stop_cleanly_on_sigterm()
        with running_workers(max(options["processes"], 1)):
            self.say(
                f"Working, {'with Celery' if settings.CELERY_BROKER_URL else 'without a broker'} (Ctrl-C stops it)."
            )
            while True:
                time.sleep(60)
