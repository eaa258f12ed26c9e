"""Telling what the store has seen before: tables by their rows, keyed rows one by one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from regrow.storage.store.database import ROW_BITS, Database
from regrow.tables.raw import RawTable
from regrow.tables.schema.hashing import row_hashes
from regrow.tables.schema.rows import TypedRows


@dataclass(frozen=True)
class SeenStart:
    """The leading rows of a table that an earlier batch already brought."""

    rows: int = 0
    batch: int | None = None
    completes: int | None = None
    """The id of that batch's last row, if it was cut off and this table has it whole."""


class Content:
    """A table's running sums of row hashes: of the cells, which outlast any edit of the spec, and of the
    parsed values, which outlast a change of spelling or format."""

    def __init__(self, raw: RawTable, rows: TypedRows, source: str) -> None:
        self._raw, self._parsed = np.cumsum(row_hashes(raw.cells)), np.cumsum(rows.contents)
        self._source, self._open_end = source, raw.open_end

    def seen_start(self, database: Database) -> SeenStart:
        earlier = database.run(
            "SELECT batch, source, rows, raw, parsed, raw_but_last FROM contents WHERE rows <= ? ORDER BY rows DESC",
            len(self._raw),
        )
        cut = None
        for batch, source, rows, raw, parsed, raw_but_last in earlier:
            if raw == int(self._raw[rows - 1]) or parsed == int(self._parsed[rows - 1]):
                return cut if cut and cut.rows >= rows else SeenStart(rows, batch)
            if not cut and source == self._source and rows > 1 and raw_but_last == int(self._raw[rows - 2]):
                cut = SeenStart(rows - 1, batch, batch and batch << ROW_BITS | rows - 1)
        return cut or SeenStart()

    def remember(self, database: Database, batch: int | None) -> None:
        but_last = int(self._raw[-2]) if self._open_end and len(self._raw) > 1 else None
        whole = (len(self._raw), int(self._raw[-1]), int(self._parsed[-1]))
        database.run("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", batch, self._source, *whole, but_last)


@dataclass(frozen=True)
class Matches:
    """How each row of a table stands to the stored rows."""

    forgotten: np.ndarray
    known: np.ndarray
    """A usable row with its identity is stored."""
    awaited: np.ndarray
    """That row came without a label."""
    ambiguous: np.ndarray
    """It has no time, and its key has several."""
    repeats: np.ndarray
    """The id of the identity's latest row if this one says exactly the same; else -1."""

    @classmethod
    def without_key(cls, repeats: np.ndarray) -> Self:
        never = np.zeros(len(repeats), bool)
        return cls(never, repeats >= 0, never, never, repeats)


def match_rows(database: Database, rows: TypedRows, *, labels_only: bool, only_source: str | None) -> Matches:
    """`only_source` limits repeats to one source's batches, so that a query never undoes a file's correction."""
    if not database.value("SELECT EXISTS (FROM features) OR EXISTS (FROM forgotten)"):
        return Matches.without_key(np.broadcast_to(-1, len(rows.labels)))
    offered = {
        "key_id": rows.key_ids,
        "time": rows.times,
        "remainder": rows.remainders,
        "content": rows.contents,
    }
    database.lend("offered", pa.table({"position": np.arange(len(rows.labels)), **offered}))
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
              AND ($2::VARCHAR IS NULL OR row_id >> {ROW_BITS} IN (SELECT batch FROM batches WHERE source = $2))
            GROUP BY ALL
        )
        SELECT o.key_id IN (SELECT key_id FROM forgotten),
               coalesce(u.awaited, t.awaited) IS NOT NULL,
               coalesce(u.awaited, t.awaited, false),
               coalesce(t.times > 1, false),
               CASE WHEN l.content = o.content THEN l.id ELSE -1 END
        FROM offered o
        LEFT JOIN usable u ON u.key_id = o.key_id AND u.time = o.time AND u.remainder = o.remainder
        LEFT JOIN timeless t ON t.key_id = CASE WHEN o.time IS NULL THEN o.key_id END
        LEFT JOIN latest l ON l.key_id = o.key_id AND l.time IS NOT DISTINCT FROM o.time AND l.remainder = o.remainder
        ORDER BY o.position
        """,
        [labels_only, only_source],
    )
    return Matches(*(column.to_numpy() for column in found.columns))
