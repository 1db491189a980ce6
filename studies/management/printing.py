"""Report tables as plain text."""

from django.core.management.base import OutputWrapper

from studies.reports.sections import Note, Section, Table


def print_table(out: OutputWrapper, table: Table) -> None:
    rows = [[str(cell) for cell in row] for row in (table.header, *table.rows, *table.footer)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    out.write(table.title)
    for first, *others in rows:
        out.write("  ".join(["", first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]))
    out.write(f"{table.note}\n\n" if table.note else "\n")


def print_summary(out: OutputWrapper, sections: list[Section]) -> None:
    """The notes, and the tables that sum a run up."""
    for section in sections:
        if isinstance(section, Note):
            out.write(f"{section.text}\n\n")
        elif isinstance(section, Table) and not section.detail:
            print_table(out, section)
