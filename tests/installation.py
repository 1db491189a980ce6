"""A real installation: its own home and database, used through the `dermastudy` command and over HTTP."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import psycopg
import requests

from tests.plugging import declare
from tests.servers import free_port, listening, new_database, wait_until

ROOT = Path(__file__).parent.parent
PASSWORD = "correct horse battery"
SQLITE = "dermastudy.sqlite3"


def migrate(home, **variables):
    environment = os.environ | {"DERMASTUDY_HOME": home, "DJANGO_SETTINGS_MODULE": "dermastudy.settings"} | variables
    subprocess.run([*Installation.program, "migrate", "--skip-checks", "-v0"], env=environment, cwd=ROOT, check=True)


@cache
def migrated(server):
    """The name of an empty database there, to be copied."""
    url = new_database(server)
    with tempfile.TemporaryDirectory() as home:
        migrate(home, DATABASE_URL=url)
    return url.rpartition("/")[2]


@cache
def migrated_sqlite():
    with tempfile.TemporaryDirectory() as home:
        migrate(home, DATABASE_URL="")
        return Path(home, SQLITE).read_bytes()


class Installation:
    """On PostgreSQL if given a server's URL, as TEST_DATABASE_URL does by default; otherwise on SQLite."""

    program = (sys.executable, "-m", "dermastudy")
    folder = None  # to work in

    def __init__(self, home, postgres=os.environ.get("TEST_DATABASE_URL"), **variables):  # noqa: B008
        self.home, self.port, self.processes = home, free_port(), []
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "CELERY_BROKER_URL")
        }
        self.plugins = declare(
            home.with_name(f"{home.name}-plugins"), "faulty", {"faulty": "tests.workers.faulty:METHOD"}
        )
        self.env |= {
            "DERMASTUDY_HOME": str(home),
            "DERMASTUDY_URL": self.url,
            "DERMASTUDY_TEST_CHILD": "1",
            "DJANGO_SETTINGS_MODULE": "tests.settings",
            "PYTHONPATH": f"{ROOT}{os.pathsep}{self.plugins}",
            **variables,
        }
        home.mkdir(parents=True, exist_ok=True)
        self.log = home.with_name(f"{home.name}.log")
        if postgres:
            self.env["DATABASE_URL"] = new_database(postgres, template=migrated(postgres))
        elif self.env["DJANGO_SETTINGS_MODULE"] == "tests.settings":
            (home / SQLITE).touch(mode=0o600)
            (home / SQLITE).write_bytes(migrated_sqlite())

    def command(self, *arguments):
        return [*self.program, *map(str, arguments)]

    def run(self, *arguments, ok=True):
        done = subprocess.run(
            self.command(*arguments), env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=3600
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        assert ok or "Traceback" not in done.stderr.splitlines()[-1], done.stderr
        return done.stdout if ok else done.stderr

    def spawn(self, command):
        with self.log.open("ab") as log:
            self.processes.append(
                subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True)
            )
        return self.processes[-1]

    def start(self, *arguments):
        return self.spawn(self.command(*arguments))

    def serve(self):
        server = self.start("serve", "--port", self.port)
        wait_until(lambda: listening(self.port), what="the server")
        return server

    def kill(self, process):
        """SIGKILL to the process and its children, as when a machine loses power."""
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        self.processes.remove(process)

    def sql(self, query):
        url = self.env.get("DATABASE_URL")
        with closing(psycopg.connect(url) if url else sqlite3.connect(self.home / SQLITE, timeout=20)) as connection:
            cursor = connection.execute(query)
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
            return rows

    def api(self, username, study):
        return Api(f"{self.url}/api/studies/{study}/", self.run("token", username).strip())

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        for process in list(self.processes):
            self.kill(process)
        if self.log.exists():
            print(self.log.read_text()[-4000:], file=sys.stderr)


class Api:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def __call__(self, path, json=None, **options):
        method = "GET" if json is None and "files" not in options else "POST"
        headers = {"Authorization": f"Token {self.token}"}
        response = requests.request(method, self.url + path, json=json, headers=headers, timeout=120, **options)
        assert response.ok, response.text
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.text
