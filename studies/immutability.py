"""Database triggers that refuse changes to append-only rows.

They are installed after every migration, because SQLite drops a table's triggers when it alters the table.
"""

from typing import Any

from django.db import connections

# The columns that never change. The rest change only when consent is withdrawn.
FROZEN_COLUMNS = {
    "studies_border": "image_id, kind, source, name, version, mask, area, drawing, author_id",
    "studies_cohort": "positive, negative, borders, seed, recipe",
    "studies_cohortmember": "cohort_id, image_id, code, pixel_hash, label, group_number, metadata, border_id",
    "studies_split": "cohort_id, number, train, test",
    "studies_grade": "item_id, grader_id, value",
    "studies_auditevent": "study_id, actor, action, subject, at",
}


def install_triggers(using: str, **_: Any) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
                " RAISE integrity_constraint_violation USING MESSAGE = 'This row is frozen'; END $$"
            )
            create, body = "CREATE OR REPLACE TRIGGER", "FOR EACH ROW EXECUTE FUNCTION refuse_change()"
        else:
            create, body = "CREATE TRIGGER IF NOT EXISTS", "BEGIN SELECT RAISE(ABORT, 'This row is frozen'); END"
        for table in FROZEN_COLUMNS.keys() & connection.introspection.table_names(cursor):
            cursor.execute(f"{create} {table}_frozen BEFORE UPDATE OF {FROZEN_COLUMNS[table]} ON {table} {body}")
