"""Commands in forked processes, with a fault at one of their steps. A step is a write to the disk or a commit."""

import os
import resource
import signal
import sys
import tempfile
import traceback
from contextlib import nullcontext
from dataclasses import dataclass

from django.db.backends.base.base import BaseDatabaseWrapper

from dermastudy import cli
from studies.core import storage
from studies.jobs import attempts
from studies.models import Job
from tests import making
from workers import waiting
from workers.management.commands import ingest

CRASHED, STRUCK = 99, b"!"


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    """From now on the kernel refuses to let any file of this process grow past a few bytes, the database's too."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


FAULTS = {"kill": kill, "full": fill_the_disk}


@dataclass
class Outcome:
    status: int
    output: str
    struck: bool


def at_each_step(act):
    def watch(event, arguments):
        creates = event == "open" and arguments[2] & os.O_CREAT and not str(arguments[0]).endswith(".lock")
        if creates or event in ("os.rename", "os.remove", "os.rmdir"):
            act()

    def before(function):
        return lambda *arguments: (act(), function(*arguments))[1]

    def commit(database, commit=BaseDatabaseWrapper.commit):
        return (before(commit) if database.alias == "default" else commit)(database)

    sys.addaudithook(watch)
    os.fsync = before(lambda handle: None)
    BaseDatabaseWrapper.commit = commit


def work_in_this_process():
    """So that the steps come in the same order each time."""

    def complete(batch):
        attempts.release(Job.objects.all())
        making.drain()
        batch.refresh_from_db()
        waiting.wait_for(batch)

    storage.AT_ONCE = 1
    ingest.own_workers = lambda **scope: nullcontext()
    ingest.wait_for = ingest.complete = complete


def run(*arguments, fault=None, step=None):
    """As `dermastudy ARGUMENTS` would. The caller holds no database connection, so the child has its own."""
    (output, to_output), (news, to_news) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        steps = iter(range(10**6))

        def strike():
            if next(steps) == step:
                os.write(to_news, STRUCK)
                FAULTS[fault]()

        for stream in (1, 2):
            os.dup2(to_output, stream)
        tempfile.gettempdir()  # which writes a file to find one
        at_each_step(strike)
        work_in_this_process()
        os._exit(exit_status(arguments))
    os.close(to_output)
    os.close(to_news)
    with os.fdopen(output) as text, os.fdopen(news, "rb") as struck:
        printed = text.read()
        return Outcome(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), printed, struck.read() == STRUCK)


def exit_status(arguments):
    sys.argv = ["dermastudy", *map(str, arguments)]
    try:
        cli.main()
        return 0
    except SystemExit as stop:
        print(stop.code)
        return 1
    except BaseException:
        traceback.print_exc()
        return CRASHED
    finally:
        sys.stdout.flush()
