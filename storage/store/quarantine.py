"""Rows that failed a check: listing them, and marking them as released."""

import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.storage.project import Project
from regrow.storage.store.counts import refresh_summary
from regrow.storage.store.current_rows import QUARANTINED, define_current
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.raw_rows import batch_cells
from regrow.storage.store.typed_rows import opened_typed
from regrow.tables.raw import RawTable


class QuarantinedRow(Struct, frozen=True):
    batch: int
    source: str
    row: int
    """Its number among the data rows of its source, from 1."""
    reason: str
    cells: dict[str, str | None]


def list_quarantine(
    project: Project, batch: int | None, limit: int | None
) -> tuple[int, list[QuarantinedRow]]:
    """How many rows are in quarantine, and the first `limit` of them."""
    with opened_typed(project) as database:
        quarantined = _quarantined(database, batch)
        reasons = dict(zip(*quarantined.slice(0, limit).to_pydict().values(), strict=True))
        sources = dict(database.run("SELECT batch, source FROM batches"))
        batches = _cells_by_batch(database, np.array(list(reasons), np.int64))
    rows = []
    for number, (row_ids, raw) in batches.items():
        for row_id, cells in zip(row_ids.tolist(), raw.cells.to_pylist(), strict=True):
            texts = {name: None if cell is None else str(cell) for name, cell in cells.items()}
            row = row_id - (number << ROW_BITS) + 1
            rows.append(QuarantinedRow(number, sources[number], row, reasons[row_id], texts))
    return len(quarantined), rows


def quarantined_batches(project: Project, batch: int | None) -> list[tuple[np.ndarray, RawTable, bool]]:
    """For each batch: the ids and cells of its rows in quarantine, and whether it holds only labels."""
    with opened_typed(project) as database:
        batches = _cells_by_batch(database, _quarantined(database, batch)["row_id"].to_numpy())
        labels_only = dict(database.run("SELECT batch, labels_only FROM batches"))
    return [(row_ids, raw, labels_only[number]) for number, (row_ids, raw) in batches.items()]


def mark_released(project: Project, errors: dict[int, str | None], *, include_ragged: bool) -> int:
    """Release and count the row ids that have no error. The others keep their error as the new reason."""
    checked = {"id": pa.array(errors.keys(), pa.int64()), "failure": pa.array(errors.values(), pa.string())}
    with opened_typed(project) as database:
        database.lend("checked", pa.table(checked))
        number = database.value("SELECT coalesce(max(release), 0) + 1 FROM quarantine")
        with database.transaction():
            database.run(
                "UPDATE quarantine SET reason = failure FROM checked WHERE row_id = id AND failure IS NOT NULL"
            )
            released = database.value(
                "UPDATE quarantine SET release = ? FROM checked "
                "WHERE row_id = id AND failure IS NULL AND (? OR NOT ragged)",
                number,
                include_ragged,
            )
        refresh_summary(project, database)
    return released


def _quarantined(database: Database, batch: int | None) -> pa.Table:
    define_current(database, database.project.schema)
    chosen = "true" if batch is None else f"row_id >> {ROW_BITS} = {int(batch)}"
    return database.table(f"FROM ({QUARANTINED}) WHERE {chosen} ORDER BY row_id")


def _cells_by_batch(database: Database, row_ids: np.ndarray) -> dict[int, tuple[np.ndarray, RawTable]]:
    return {batch: batch_cells(database, batch, row_ids) for batch in np.unique(row_ids >> ROW_BITS).tolist()}
