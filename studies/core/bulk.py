"""Many new rows, made ready before the transaction that inserts them, since on SQLite it holds up every writer."""

from collections.abc import Iterable
from typing import Any

from django.db import connections
from django.db.models import Model


class Rows:
    """They lack the key named `parent`, whose row is made in that transaction."""

    def __init__(self, model: type[Model], objects: Iterable[Model], parent: str) -> None:
        self.connection = connections["default"]
        owner: Any = model._meta.get_field(parent)
        fields = [field for field in model._meta.concrete_fields if not field.primary_key and field != owner]
        self.values = [
            tuple(field.get_db_prep_save(field.pre_save(row, True), self.connection) for field in fields)
            for row in objects
        ]
        columns = ", ".join(self.connection.ops.quote_name(str(field.column)) for field in (owner, *fields))
        self.statement = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES (%s{', %s' * len(fields)})"

    def insert(self, parent: Model) -> None:
        with self.connection.cursor() as cursor:
            cursor.executemany(self.statement, [(parent.pk, *row) for row in self.values])
