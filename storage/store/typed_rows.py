"""The feature table: the stored cells, typed and labelled under the current spec. It is rebuilt when that changes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from regrow.errors import SpecError
from regrow.formats import STORE_FORMAT
from regrow.spec.settings import digest_of
from regrow.storage.project import Project
from regrow.storage.records import StoreSummary, read_store_summary
from regrow.storage.redaction import redacted
from regrow.storage.store.counts import refresh_summary
from regrow.storage.store.database import Database, opened
from regrow.storage.store.forgotten import record_forgotten_key
from regrow.storage.store.raw_rows import batch_cells
from regrow.tables.arrays import compact
from regrow.tables.raw import RawTable
from regrow.tables.schema.rows import TypedRows, type_rows
from regrow.tables.schema.schema import Schema

log = logging.getLogger(__name__)

_CELLS_AT_ONCE = 10_000_000
_MANY_ROWS = 500_000
"""A batch of this many rows has no long cells, because a file's size is limited."""


@contextmanager
def opened_typed(project: Project) -> Iterator[Database]:
    """The store, with its feature table and its counts up to date with the project's spec."""
    schema = project.schema
    digest = digest_of(
        [
            STORE_FORMAT,  # so an older store is migrated here too, in one transaction
            list(schema.types.items()),
            schema.target,
            schema.read,
            schema.key,
            schema.time,
            schema.training_columns(),
        ]
    )
    with opened(project) as database:
        if database.value("SELECT features_digest FROM store") != digest:
            with database.transaction():
                _rebuild(database, project)
                record_forgotten_key(database, schema)
                database.run("UPDATE store SET features_digest = ?, format = ?", digest, STORE_FORMAT)
        refresh_summary(project, database)
        yield database


def count_again(project: Project) -> StoreSummary:
    with opened_typed(project):
        return read_store_summary(project)


def feature_column(schema: Schema) -> dict[str, str]:
    """Each column's name in the feature table."""
    return {name: f"f{index}" for index, name in enumerate(schema.types)}


def feature_rows(rows: TypedRows, row_ids: np.ndarray, *, labels_only: bool) -> pa.Table:
    # Without a key every row is its own identity.
    own = row_ids.astype(np.uint64)
    fixed = {
        "row_id": row_ids,
        "key_id": own if rows.key_ids is None else np.where(rows.key_ids == 0, own, rows.key_ids),
        "time": rows.times,
        "remainder": rows.remainders,
        "label": pa.array(rows.labels, from_pandas=True),
        "is_full": np.full(len(row_ids), not labels_only),
        "content": rows.contents,
    }
    return pa.table(fixed | {f"f{index}": column for index, column in enumerate(rows.columns.columns)})


def columns_of(database: Database, row_ids: np.ndarray, columns: list[str]) -> Iterator[pa.ChunkedArray]:
    """These rows of the feature table, compact. A few columns at a time, to save memory."""
    stored = f"FROM features WHERE row_id >= {row_ids.min(initial=2**62)}"
    step = max(_CELLS_AT_ONCE // max(database.value(f"SELECT count(*) {stored}"), 1), 1)
    scanned, positions = row_ids, None
    for start in range(0, len(columns), step):
        ids, *cells = database.table(
            f"SELECT row_id, {', '.join(columns[start : start + step])} {stored}"
        ).columns
        if not np.array_equal(ids := ids.to_numpy(), scanned):  # ORDER BY would sort for every few columns
            order = np.argsort(ids, kind="stable")
            scanned, positions = ids, order[np.searchsorted(ids[order], row_ids)]
        yield from (compact(column if positions is None else column.take(positions)) for column in cells)


def _rebuild(database: Database, project: Project) -> None:
    schema, checks = project.schema, project.spec.checks
    nothing = type_rows(RawTable(pa.table({"": pa.nulls(0)}), "nothing"), schema, labels_only=False)
    database.lend("shape", feature_rows(nothing, np.empty(0, np.int64), labels_only=False))
    database.run("CREATE OR REPLACE TABLE features AS FROM shape")
    batches = database.run("SELECT batch, labels_only, retracted, rows FROM batches ORDER BY batch")
    if batches:
        log.info("Reading the stored rows again, since the spec or regrow has changed")
    quarantined = database.table("SELECT row_id FROM quarantine")[0].to_numpy()
    for batch, labels_only, retracted, size in batches:
        if size >= _MANY_ROWS:
            database.limit_memory(len(schema.types))
        else:
            database.allow_memory()
        row_ids, raw = batch_cells(database, batch)
        rows = type_rows(raw, schema, labels_only=labels_only)
        bad = np.fromiter(rows.problems, np.int64)
        bad = bad[~np.isin(row_ids[bad], quarantined)]
        if not retracted and len(bad) > max(checks.few_bad_rows, checks.max_bad_share * len(row_ids)):
            raise SpecError(
                f"regrow.toml no longer fits the stored rows: in {len(bad):,} of the {len(row_ids):,} rows of "
                f"batch {batch}, for example, {redacted(project, rows.problems[bad[0]])}. Fix regrow.toml, "
                f"or leave the batch out with `regrow data retract {batch}{project.data_option}`."
            )
        database.insert("features", feature_rows(rows, row_ids, labels_only=labels_only))
