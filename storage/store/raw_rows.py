"""Every cell as it was read. The typed rows are rebuilt from these.

Batches with the same columns share a table.
"""

import msgspec
import numpy as np
import pyarrow as pa

from regrow.storage.store.database import ROW_BITS, Database
from regrow.tables.options import Conventions
from regrow.tables.raw import RawTable


def append_cells(database: Database, row_ids: np.ndarray, cells: pa.Table) -> int:
    """Store the rows, and return their layout."""
    columns = [
        column.cast(pa.string()) if pa.types.is_null(column.type) else column for column in cells.columns
    ]
    shape = (cells.column_names, [str(column.type) for column in columns])
    # Positions name the columns, so that no user's text becomes SQL.
    stored = pa.table({"row_id": row_ids, **{f"c{index}": column for index, column in enumerate(columns)}})
    if known := database.run("SELECT layout FROM layouts WHERE names = ? AND types = ?", *shape):
        [(layout,)] = known
    else:
        layout = database.value("SELECT count(*) + 1 FROM layouts")
        database.run("INSERT INTO layouts VALUES (?, ?, ?)", layout, *shape)
        database.lend("shape", stored.slice(0, 0))
        database.run(f"CREATE TABLE cells_{layout} AS FROM shape")
    database.insert(f"cells_{layout}", stored)
    return layout


def layouts(database: Database) -> dict[int, list[str]]:
    return dict(database.run("SELECT layout, names FROM layouts ORDER BY layout"))


def batch_cells(
    database: Database, batch: int, among: np.ndarray | None = None
) -> tuple[np.ndarray, RawTable]:
    """The ids and cells of one batch, or of those of its rows that are `among` the given ids."""
    [(layout, names, conventions)] = database.run(
        "SELECT layout, names, conventions FROM batches JOIN layouts USING (layout) WHERE batch = ?", batch
    )
    condition = f"row_id >= {batch << ROW_BITS} AND row_id < {(batch + 1) << ROW_BITS}"
    if among is not None:
        database.lend("wanted", pa.table({"row_id": among}))
        condition += " AND row_id IN (FROM wanted) ORDER BY row_id"
    stored = database.large_table(f"FROM cells_{layout} WHERE {condition}")
    cells = stored.drop_columns("row_id").rename_columns(names)
    raw = RawTable(
        cells,
        f"batch {batch}",
        msgspec.json.decode(conventions, type=Conventions),
        scratch=database.project.scratch,
    )
    return stored["row_id"].to_numpy(), raw
