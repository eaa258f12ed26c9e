"""The project's expectations, expectations.json, applied to typed rows."""

from collections.abc import Sequence

from msgspec import structs

from regrow.checks.results import Validation
from regrow.checks.suite import draft_suite
from regrow.checks.validator import validate
from regrow.files import write_whole
from regrow.storage.project import Project
from regrow.tables.rows import TypedRows
from regrow.tables.schema import Schema


def suite_for(rows: TypedRows, schema: Schema) -> str:
    target = schema.target.name if schema.target.expression is None else schema.target.reads[0]
    table = rows.columns.select(rows.checked)
    return draft_suite(table, schema.types, target=target, time=schema.time)


def check_rows(
    project: Project,
    rows: TypedRows,
    source: str,
    *,
    start: int = 0,
    partial: bool,
    lenient: bool = False,
    recent_sizes: Sequence[int] = (),
) -> Validation:
    """Validate the rows from `start` on. With no suite yet, they are what it is drafted from.

    A `lenient` check lists every bad row, however many there are.
    """
    if not project.suite_path.exists():
        write_whole(project.suite_path, suite_for(rows, project.schema).encode())
    validation = validate(
        rows.columns.select(rows.checked).slice(start),
        project.suite_path.read_text(encoding="utf-8-sig"),
        structs.replace(project.spec.checks, max_bad_share=1) if lenient else project.spec.checks,
        already_bad={row - start: reason for row, reason in rows.problems.items() if row >= start},
        source=source,
        partial=partial,
        recent_sizes=recent_sizes,
        left_out=project.schema.types.keys() - set(rows.checked),
    )
    bad_rows = {row + start: reason for row, reason in validation.bad_rows.items()}
    return structs.replace(validation, bad_rows=bad_rows)
