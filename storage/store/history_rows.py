"""Reading a store's current rows as a source of history features."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrow.history.sources import FIRST_ROW, KEY, LABEL, LABEL_BATCH, ROW, TIME
from regrow.score.documents import StoredEvents
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.typed_rows import columns_of, feature_column
from regrow.system.spill import spilled_columns
from regrow.tables.arrays import widen


def history_rows(database: Database, names: Sequence[str], condition: str = "true") -> pa.Table:
    """The rows of the view `current`, with TIME and these columns, in the order in which they came."""
    schema = database.project.schema
    own = {
        ROW: "row_id",
        TIME: "time",
        LABEL: "coalesce(label, 0)" if schema.unlabelled_is_negative else "coalesce(label, 'NaN')",
        KEY: "key_id",
        FIRST_ROW: "first_row",
        LABEL_BATCH: f"(coalesce(label_row, row_id) >> {ROW_BITS})::INTEGER",
    }
    own = {name: value for name, value in own.items() if name in (ROW, TIME, *names)}
    query = f"SELECT {', '.join(own.values())} FROM current WHERE {condition} ORDER BY first_row"
    columns = dict(zip(own, database.table(query).combine_chunks().columns, strict=True))
    weight = [schema.weight] if schema.weight and LABEL in own else []
    wanted, stored = (
        list(dict.fromkeys([*(name for name in names if name not in own), *weight])),
        feature_column(schema),
    )
    cells = columns_of(database, columns[ROW].to_numpy(), [stored[name] for name in wanted])
    columns |= zip(wanted, spilled_columns(cells, database.project.scratch), strict=True)
    if weight:  # A row of weight 0 may hold any label.
        labels = np.where(widen(columns[weight[0]]).to_numpy() == 0, np.nan, columns[LABEL].to_numpy())
        columns[LABEL] = pa.chunked_array([labels])
    return pa.table({name: columns[name] for name in dict.fromkeys([TIME, *names])})


def counted_rows(database: Database) -> StoredEvents:
    """Which of a store's rows count now."""
    batches = database.run("SELECT batch FROM batches WHERE NOT retracted ORDER BY 1")
    releases = database.value("SELECT coalesce(max(release), 0) FROM quarantine")
    return StoredEvents(tuple(batch for (batch,) in batches), releases)


def only_grew(database: Database, then: StoredEvents, now: StoredEvents) -> bool:
    """Whether all that has happened since is that batches were added, and none of them completed a cut line."""
    last = max(then.batches, default=0)
    if then.releases != now.releases or then.batches != tuple(
        batch for batch in now.batches if batch <= last
    ):
        return False
    return not database.value("SELECT count(completes) FROM batches WHERE batch > ?", last)


def first_id_after(then: StoredEvents) -> int:
    """Rows that were stored later have this id or a higher one."""
    return (max(then.batches, default=0) + 1) << ROW_BITS
