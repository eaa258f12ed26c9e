"""Which stored rows count: corrections, late labels, retractions and quarantine, as SQL."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrow.storage.store.database import ROW_BITS, Database
from regrow.tables.schema.schema import Schema


def define_current(
    database: Database,
    schema: Schema,
    batches: Sequence[int] | None = None,
    releases: int | None = None,
    among: str = "true",
) -> None:
    """Define `live`, and `current`: one row for each identity. Define them again after storing rows."""
    define_live(database, batches, releases, among)
    if schema.key:
        database.run(_REVISITED)
    database.run(f"CREATE OR REPLACE TEMP VIEW current AS {_CORRECTED if schema.key else _AS_STORED}")


def define_live(
    database: Database, batches: Sequence[int] | None = None, releases: int | None = None, among: str = "true"
) -> None:
    """Define the view `live`: the usable stored rows.

    `batches` and `releases` give the store as it was when a snapshot was taken.
    `among` is a condition on the rows. It must hold for all rows of a key, or for none.
    """
    database.run(f"CREATE OR REPLACE TEMP VIEW stored AS FROM features WHERE {among}")
    held = "release IS NULL" + ("" if releases is None else f" OR release > {int(releases)}")
    database.run(f"""
        CREATE OR REPLACE TEMP VIEW live AS
        SELECT row_id, key_id, time, remainder, label, is_full FROM stored
        WHERE {not_retracted(database, batches)} AND (time IS NOT NULL OR NOT is_full)
          AND row_id NOT IN (SELECT row_id FROM quarantine WHERE {held})
    """)


def not_retracted(database: Database, batches: Sequence[int] | None = None) -> str:
    """The SQL condition that a row is not retracted, and is not a cut line that later came whole."""
    active = "SELECT batch FROM batches WHERE NOT retracted"
    if batches is not None:
        active = f"SELECT unnest({list(map(int, batches))}::INTEGER[])"
    repeated = ""
    if database.value(f"SELECT count(*) FROM batches WHERE batch NOT IN ({active})"):
        # A row that a later batch repeated stays when its own batch is retracted.
        repeated = f"OR row_id IN (SELECT row_id FROM repeats WHERE batch IN ({active}))"
    return f"""(row_id >> {ROW_BITS} IN ({active}) {repeated})
        AND row_id NOT IN (SELECT completes FROM batches WHERE completes IS NOT NULL AND batch IN ({active}))"""


_AS_STORED = """
SELECT row_id, if(label IS NULL, NULL, row_id) AS label_row, row_id AS first_row, key_id, time, remainder, label
FROM live
"""

# Most rows are stored once, and need none of the work below.
_REVISITED = """
CREATE OR REPLACE TEMP TABLE revisited AS
SELECT key_id FROM stored GROUP BY key_id, time, remainder HAVING count(*) > 1
UNION SELECT key_id FROM stored WHERE NOT is_full
"""

# A label with no time belongs to the row that ingest matched it with, even if that row is retracted later.
# That is the nearest row of its key, preferring in turn rows stored before it, never in quarantine, and live.
# Once a row has come without its label, only unlabelled rows correct its features, because features that
# were exported after the outcome would leak it.
_CORRECTED = f"""
WITH candidates AS (
    SELECT label.row_id, f.time, f.remainder, f.row_id IN (SELECT row_id FROM live) AS is_live,
        f.row_id IN (SELECT row_id FROM quarantine) AS was_held, f.row_id - label.row_id AS distance
    FROM live label JOIN stored f USING (key_id) WHERE label.time IS NULL AND f.is_full AND f.time IS NOT NULL
), matched AS (
    SELECT row_id, arg_min(time, rank) AS own_time, arg_min(remainder, rank) AS own_remainder FROM (
        SELECT *, abs(distance) + ((if(distance > 0, 4, 0) + if(was_held, 2, 0) + if(is_live, 0, 1))::BIGINT << 60)
            AS rank
        FROM candidates WHERE is_live OR NOT was_held
    ) GROUP BY row_id
), placed AS (
    SELECT row_id AS id, key_id, coalesce(time, own_time) AS time,
        if(live.time IS NULL, own_remainder, remainder) AS remainder, label AS said, is_full
    FROM live LEFT JOIN matched USING (row_id) WHERE key_id IN (FROM revisited)
)
SELECT
    CASE WHEN arg_min(said IS NULL, id) FILTER (is_full)
         THEN max(id) FILTER (is_full AND said IS NULL) ELSE max(id) FILTER (is_full) END AS row_id,
    max(id) FILTER (said IS NOT NULL) AS label_row,
    min(id) FILTER (is_full) AS first_row,
    key_id, time, remainder, arg_max(said, id) AS label
FROM placed GROUP BY key_id, time, remainder HAVING bool_or(is_full)
UNION ALL {_AS_STORED} WHERE key_id NOT IN (FROM revisited)
"""

QUARANTINED = f"""
SELECT q.row_id, q.reason FROM quarantine q JOIN stored f USING (row_id)
WHERE q.release IS NULL
  AND q.row_id >> {ROW_BITS} IN (SELECT batch FROM batches WHERE NOT retracted)
  AND q.row_id NOT IN (SELECT completes FROM batches WHERE completes IS NOT NULL AND NOT retracted)
  AND NOT EXISTS (
      FROM live l WHERE l.key_id = f.key_id AND l.row_id > f.row_id
        AND (l.time = f.time AND l.remainder = f.remainder OR f.time IS NULL) AND (l.is_full OR NOT f.is_full)
  )
"""
"""Rows that wait in quarantine: not released, not retracted, and not corrected by a later row."""


def positions_among(database: Database, row_ids: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each stored row, the position in `among` of the row with the same identity; -1 if there is none."""
    order = np.argsort(among, kind="stable")

    def positions_of(wanted: np.ndarray) -> np.ndarray:
        nearest = order[np.searchsorted(among[order], wanted).clip(max=len(among) - 1)]
        return np.where(among[nearest] == wanted, nearest, -1)

    if not len(among):
        return np.full(len(row_ids), -1)
    positions = positions_of(row_ids)
    # Most rows are there themselves. The others may have been corrected.
    absent = np.flatnonzero(positions < 0)
    database.lend("absent", pa.table({"row_id": row_ids[absent], "position": absent}))
    twins = database.table("""
        SELECT position, twin.row_id FROM absent JOIN features own ON own.row_id = absent.row_id
        JOIN features twin USING (key_id, time, remainder) WHERE twin.row_id != own.row_id
    """)
    found = positions_of(twins[1].to_numpy())
    positions[twins[0].to_numpy()[found >= 0]] = found[found >= 0]
    return positions
