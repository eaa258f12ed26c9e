"""The project's expectations, expectations.json, applied to typed rows."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec import structs

from regrow.checks.following import Past, entries_of, follow
from regrow.checks.settings import Validation
from regrow.checks.suite import Entry, Revision, draft_suite
from regrow.checks.validator import Validator, validate_here
from regrow.storage.project import Project
from regrow.storage.store.current_rows import define_live
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.quarantine import mark_released, quarantined_batches
from regrow.storage.store.raw_rows import batch_cells
from regrow.storage.store.typed_rows import feature_column, opened_typed
from regrow.system.files import write_whole
from regrow.tables.kinds import ColumnType
from regrow.tables.schema.rows import TypedRows, type_rows
from regrow.tables.schema.schema import Schema

_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_LIKELY_SOURCES = 20


def write_suite(project: Project, rows: TypedRows, schema: Schema) -> None:
    """Draft the suite. A copy stays behind, which tells the drafted lines from the user's."""
    text = _suite_for(rows, schema).encode()
    project.make_state()
    write_whole(_draft_path(project), text)
    write_whole(project.suite_path, text)


def _draft_path(project: Project) -> Path:
    return project.state / "drafted.json"


def _suite_for(rows: TypedRows, schema: Schema) -> str:
    target = schema.target.name if schema.target.expression is None else schema.target.reads[0]
    table = rows.columns.select(rows.checked)
    types: dict[str, ColumnType] = dict.fromkeys(_measured(rows, schema), "number")
    return draft_suite(table, types, target=target, time=schema.time)


def _measured(rows: TypedRows, schema: Schema) -> list[str]:
    """The columns that get bounds: numbers, but not those that only place a row."""
    placing = {*schema.identity, schema.group}
    return [name for name in rows.checked if schema.types[name] == "number" and name not in placing]


def check_rows(
    project: Project,
    rows: TypedRows,
    source: str,
    *,
    validator: Validator = validate_here,
    start: int = 0,
    new_rows: np.ndarray | None = None,
    corrections: bool = False,
    partial: bool,
    lenient: bool = False,
    recent_sizes: Sequence[int] = (),
) -> Validation:
    """Validate the rows from `start` on, of which those at `new_rows` are not stored yet.

    With no suite yet, they are what it is drafted from. A `lenient` check lists every bad row, however many there are.
    """
    is_new = not project.suite_path.exists()
    if is_new:
        write_suite(project, rows, project.schema)
    text = project.suite_path.read_text(encoding="utf-8-sig")
    validation = validator(
        rows.columns.select(rows.checked).slice(start),
        text,
        structs.replace(project.spec.checks, max_bad_share=1) if lenient else project.spec.checks,
        already_bad={row - start: reason for row, reason in rows.problems.items() if row >= start},
        source=source,
        new_rows=None if new_rows is None or len(new_rows) == len(rows.labels) - start else new_rows - start,
        corrections=corrections,
        partial=partial,
        scratch=project.scratch,
        recent_sizes=recent_sizes,
        left_out=project.schema.types.keys() - set(rows.checked),
        revision=None if is_new else _revision(project, entries_of(text), rows),
    )
    bad_rows = {row + start: reason for row, reason in validation.bad_rows.items()}
    return structs.replace(validation, bad_rows=bad_rows)


def _revision(project: Project, written: list[Entry], rows: TypedRows) -> Revision | None:
    if not written:
        return None
    with opened_typed(project) as database:
        pasts = _accepted(database, project.schema, rows)
        return follow(written, _drafted(database, project, written), pasts) if pasts else None


def _accepted(database: Database, schema: Schema, rows: TypedRows) -> dict[str, Past]:
    """A sample of the stored rows that count: as many of each batch, in runs of neighbours."""
    batches = database.value("SELECT count(*) FROM batches WHERE rows > 0 AND NOT retracted")
    if not batches:
        return {}
    each = min(_MOST_ROWS, _MOST_CELLS / len(rows.checked)) / batches
    stored, measured = feature_column(schema), set(_measured(rows, schema))
    cells = [stored[name] + ("" if name in measured else " IS NULL") for name in rows.checked]
    define_live(database)
    sample = database.table(f"""
        SELECT is_full, {", ".join(cells)} FROM features WHERE row_id IN (
            SELECT row_id FROM live JOIN batches ON batch = row_id >> {ROW_BITS}
            WHERE hash(row_id >> 5) / 2 ** 64 * rows <= {each}
        ) ORDER BY time, row_id
    """)
    is_full, *columns = (column.to_numpy() for column in sample.columns)
    return {
        name: Past(np.isnan(column[is_full]), column) if name in measured else Past(column[is_full], None)
        for name, column in zip(rows.checked, columns, strict=True)
    }


def _drafted(database: Database, project: Project, written: list[Entry]) -> list[Entry]:
    """The suite as it was drafted. Without the copy, it is drafted again from the batch that explains it best."""
    with suppress(FileNotFoundError):
        if drafted := entries_of(_draft_path(project).read_bytes()):
            return drafted
    schema, lines = project.schema, set(map(repr, written))
    best, most = "", -1
    query = f"SELECT batch FROM batches WHERE NOT labels_only ORDER BY batch LIMIT {_LIKELY_SOURCES}"
    for (batch,) in database.run(query):
        text = _suite_for(type_rows(batch_cells(database, batch)[1], schema, labels_only=False), schema)
        shared = lines.intersection(map(repr, entries_of(text)))
        if len(shared) > most:
            best, most = text, len(shared)
        if shared == lines:
            break
    write_whole(_draft_path(project), best.encode())
    return entries_of(best)


def release_rows(project: Project, batch: int | None, *, force: bool) -> int:
    """Check the rows again under the current spec and suite, and release those that pass. `force` releases all."""
    with project.lock("ingest", "Waiting for an ingest to end"):
        errors: dict[int, str | None] = {}
        for row_ids, raw, labels_only in quarantined_batches(project, batch):
            bad_rows: dict[int, str] = {}
            if not force:
                rows = type_rows(raw, project.schema, labels_only=labels_only)
                bad_rows = check_rows(project, rows, raw.source, partial=True, lenient=True).bad_rows
            errors |= {row_id: bad_rows.get(index) for index, row_id in enumerate(row_ids.tolist())}
        # No change of the rules fixes a ragged line, because its cells may be in the wrong columns.
        return mark_released(project, errors, include_ragged=force)
