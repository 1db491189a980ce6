"""Test data that is built once in each process, and from then on copied."""

import copy
from functools import wraps
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import Permission, User
from django.contrib.contenttypes.models import ContentType
from django.core.management.color import no_style
from django.db import connection, transaction

from studies.images import candidates, neighbors
from studies.models import Notice, Study
from studies.privacy.database_copies import kept_models


class Snapshot:
    def __init__(self, result):
        self.result = copy.deepcopy(result)
        root = Path(settings.MEDIA_ROOT)
        self.files = {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}
        self.tables = {}
        with connection.cursor() as cursor:
            for model in {*kept_models(), Notice} - {Permission, ContentType}:
                cursor.execute(f"SELECT * FROM {model._meta.db_table}")
                if rows := cursor.fetchall():
                    self.tables[model] = rows

    @transaction.atomic
    def put_back(self):
        for name, content in self.files.items():
            path = Path(settings.MEDIA_ROOT, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        with connection.cursor() as cursor:
            for model, rows in self.tables.items():
                places = ", ".join(["%s"] * len(rows[0]))
                cursor.executemany(f"INSERT INTO {model._meta.db_table} VALUES ({places})", rows)
            for statement in connection.ops.sequence_reset_sql(no_style(), list(self.tables)):
                cursor.execute(statement)
        for cached in (neighbors.index_of, candidates.trained_selector):  # they tell databases apart by a study's salt
            cached.cache_clear()
        return copy.deepcopy(self.result)


def built_once(build):
    """For a function that fills an empty database. In one that has rows, it is called as it is."""
    snapshots = {}

    @wraps(build)
    def build_or_copy(*arguments, **options):
        if Study.objects.exists() or User.objects.exists():
            return build(*arguments, **options)
        key = (*arguments, *options.items())
        if key in snapshots:
            return snapshots[key].put_back()
        result = build(*arguments, **options)
        snapshots[key] = Snapshot(result)
        return result

    return build_or_copy
