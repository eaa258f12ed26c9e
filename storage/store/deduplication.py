"""Finding what is already stored: the first rows of a file by their hashes, and rows with a key one by one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from regrow.storage.store.current_rows import define_live, not_retracted
from regrow.storage.store.database import ROW_BITS, Database
from regrow.tables.raw import RawTable
from regrow.tables.schema.hashing import row_hashes
from regrow.tables.schema.rows import TypedRows

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class StoredStart:
    """The first rows of a table, where an earlier file held just those rows."""

    rows: int = 0
    batch: int | None = None
    completes: int | None = None
    """The id of that batch's last row, if it was cut off and this table has it whole."""


class Content:
    """Running sums of a table's row hashes, by which any number of its first rows is recognised.

    The sums of the raw cells survive an edit of the spec. Those of the parsed values survive a change of format.
    """

    def __init__(self, raw: RawTable, rows: TypedRows, source: str) -> None:
        self._raw, self._parsed = np.cumsum(row_hashes(raw.cells)), np.cumsum(rows.contents)
        self._rows, self._source, self._open_end = rows, source, raw.open_end

    def stored_start(self, database: Database, *, labels_only: bool) -> StoredStart:
        earlier = database.run(
            "SELECT rowid, batch, source, rows, raw, parsed, raw_but_last FROM contents "
            "WHERE rows <= ? ORDER BY rows DESC",
            len(self._raw),
        )
        cut = None
        for index, batch, source, rows, raw, parsed, raw_but_last in earlier:
            if raw == int(self._raw[rows - 1]) or parsed == int(self._parsed[rows - 1]):
                if cut and cut.rows >= rows:
                    return cut
                is_replaced = self._is_replaced(database, index, source, rows, labels_only)
                return StoredStart() if is_replaced else StoredStart(rows, batch)
            if not cut and source == self._source and rows > 1 and raw_but_last == int(self._raw[rows - 2]):
                cut = StoredStart(rows - 1, batch, batch and batch << ROW_BITS | rows - 1)
        return cut or StoredStart()

    def _is_replaced(self, database: Database, index: int, source: str, rows: int, labels_only: bool) -> bool:
        """Whether a later export held nearly all keys of the earlier file that this longer table starts with.

        This table is then the next export, and may change values back. But a file that grows under its own
        name never undoes the corrections of other files.
        """
        if self._rows.key_ids is None or rows == len(self._raw):
            return False
        later = database.run(
            "SELECT batch, batches.source FROM contents JOIN batches USING (batch) "
            "WHERE contents.rowid > ? AND contents.rows BETWEEN ? AND ? AND labels_only = ? AND NOT retracted",
            *(index, int(_NEARLY_ALL * rows), len(self._raw), labels_only),
        )
        batches = [batch for batch, name in later if name == self._source or source != self._source]
        if not batches:
            return False
        database.lend("start", pa.table({"key_id": self._rows.key_ids, "time": self._rows.times})[:rows])
        held = f"""
            SELECT count(*) FROM (
                SELECT row_id >> {ROW_BITS} AS batch, row_id FROM features UNION ALL FROM repeats
            ) JOIN features f USING (row_id)
            SEMI JOIN start s ON s.key_id = f.key_id AND s.time IS NOT DISTINCT FROM f.time
            WHERE batch IN (SELECT unnest(?)) GROUP BY batch
        """
        return any(count >= _NEARLY_ALL * rows for (count,) in database.run(held, batches))

    def remember(self, database: Database, batch: int | None) -> None:
        but_last = int(self._raw[-2]) if self._open_end and len(self._raw) > 1 else None
        whole = (len(self._raw), int(self._raw[-1]), int(self._parsed[-1]))
        database.run("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", batch, self._source, *whole, but_last)


@dataclass(frozen=True)
class Matches:
    """What the store knows of each row of a table."""

    forgotten: np.ndarray
    known: np.ndarray
    """A usable row with its identity is stored."""
    awaited: np.ndarray
    """That row came without a label."""
    ambiguous: np.ndarray
    """It has no time, and its key has several."""
    repeats: np.ndarray
    """The id of the latest stored row with its identity, if this row would change nothing. Otherwise -1."""

    @classmethod
    def without_key(cls, repeats: np.ndarray) -> Self:
        never = np.zeros(len(repeats), bool)
        return cls(never, repeats >= 0, never, never, repeats)


def match_rows(database: Database, rows: TypedRows, *, labels_only: bool, only_source: str | None) -> Matches:
    """A query gives `only_source`, and is compared with its own earlier rows.

    It sends the same rows on every run, and those must undo neither a file's correction nor a retraction.
    """
    if not database.value("SELECT EXISTS (FROM features) OR EXISTS (FROM forgotten)"):
        return Matches.without_key(np.broadcast_to(-1, len(rows.labels)))
    offered = {
        "key_id": rows.key_ids,
        "time": rows.times,
        "remainder": rows.remainders,
        "content": rows.contents,
    }
    database.lend("offered", pa.table({"position": np.arange(len(rows.labels)), **offered}))
    define_live(database)
    comparable = f"row_id >> {ROW_BITS} IN (SELECT batch FROM batches WHERE source = $2)"
    found = database.table(
        f"""
        WITH usable AS (
            SELECT key_id, time, remainder, arg_min(label IS NULL, row_id) AS awaited FROM live
            WHERE is_full AND key_id IN (SELECT key_id FROM offered) GROUP BY ALL
        ), timeless AS (
            SELECT key_id, count(*) AS times, bool_or(awaited) AS awaited FROM usable
            WHERE key_id IN (SELECT key_id FROM offered WHERE time IS NULL) GROUP BY ALL
        ), latest AS (
            SELECT key_id, time, remainder, max(row_id) AS id, arg_max(content, row_id) AS content FROM features
            WHERE is_full != $1 AND key_id IN (SELECT key_id FROM offered)
              AND {comparable if only_source else not_retracted(database)}
            GROUP BY ALL
        ), relabelled AS (  -- A label file has changed the label of a full row, or the other way round.
            SELECT old.row_id FROM features old JOIN live new USING (key_id)
            WHERE $2::VARCHAR IS NULL AND old.is_full != $1 AND ($1 OR NOT new.is_full)
              AND key_id IN (SELECT key_id FROM offered) AND new.row_id > old.row_id AND new.label != old.label
              AND (old.time IS NULL OR new.time IS NULL OR old.time = new.time AND old.remainder = new.remainder)
        )
        SELECT o.key_id IN (SELECT key_id FROM forgotten),
               coalesce(u.awaited, t.awaited) IS NOT NULL,
               coalesce(u.awaited, t.awaited, false),
               coalesce(t.times > 1, false),
               CASE WHEN l.content = o.content AND l.id NOT IN (FROM relabelled) THEN l.id ELSE -1 END
        FROM offered o
        LEFT JOIN usable u ON u.key_id = o.key_id AND u.time = o.time AND u.remainder = o.remainder
        LEFT JOIN timeless t ON t.key_id = CASE WHEN o.time IS NULL THEN o.key_id END
        LEFT JOIN latest l ON l.key_id = o.key_id AND l.time IS NOT DISTINCT FROM o.time AND l.remainder = o.remainder
        ORDER BY o.position
        """,
        [labels_only, only_source],
    )
    return Matches(*(column.to_numpy() for column in found.columns))
