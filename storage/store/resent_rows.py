"""Finding the rows that a table with no key sends again, as an export that holds all earlier rows does.

Equal rows can also be new data, so rows count as sent again only if the table holds nearly all of an earlier
batch, and chance does not explain that.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.storage.store.current_rows import not_retracted
from regrow.storage.store.database import ROW_BITS, Database
from regrow.tables.schema.rows import TypedRows

_NEARLY_ALL = 0.9
_LEAST_CHANCE = 1e-6


def resent_rows(database: Database, rows: TypedRows, *, is_rewrite: bool = False) -> np.ndarray:
    """For each row, the id of the stored row that it sends again, or -1. No stored row is matched twice.

    Files that took the place of stored ones, as after a compaction, need no further evidence.
    """
    found = np.full(len(rows.labels), -1)
    stored, sizes = _equal_stored_rows(database, rows)
    if stored.empty:
        return found
    offered = pd.DataFrame({"content": rows.contents, "position": np.arange(len(found))})
    counts = offered.content.value_counts()
    stored["offered"] = counts.reindex(stored.content).to_numpy()
    if not is_rewrite and not _holds_all(database, stored, sizes.sum(), len(found)):
        stored = stored[stored.batch.isin(_resent_batches(stored, sizes, counts))]
    numbered = (table.assign(copy=table.groupby("content").cumcount()) for table in (offered, stored))
    pairs = pd.merge(*numbered, on=["content", "copy"])
    found[pairs.position] = pairs.row_id
    return found


def _equal_stored_rows(database: Database, rows: TypedRows) -> tuple[pd.DataFrame, pd.Series]:
    """The stored rows that equal an offered one, and how many rows each batch has in the offered span of time."""
    database.lend("offered", pa.table({"content": rows.contents, "time": rows.times}))
    span = database.run("SELECT min(time), max(time) FROM offered")[0]
    stored = f"FROM features WHERE {not_retracted(database)} AND (time IS NULL OR time BETWEEN ? AND ?)"
    batch = f"row_id >> {ROW_BITS} AS batch"
    equal = database.table(
        f"SELECT row_id, content, {batch} {stored} AND content IN (SELECT content FROM offered) ORDER BY row_id",
        span,
    )
    sizes = database.run(f"SELECT {batch}, count(*) {stored} GROUP BY 1", *span) if len(equal) else []
    return equal.to_pandas(), pd.Series(dict(sizes))


def _resent_batches(stored: pd.DataFrame, sizes: pd.Series, counts: pd.Series) -> pd.Index:
    """`counts` says how often each offered row occurs, and `stored.offered` says it for each stored row."""
    is_held = stored.groupby(["batch", "content"]).cumcount() < stored.offered
    held = is_held.groupby(stored.batch).sum()
    whole = held >= _NEARLY_ALL * sizes[held.index]

    # Good and Turing: rows that occur twice tell how often a row that occurs once turns up in other rows.
    rate = 2 * ((counts == 2).sum() + 3) / counts.sum()

    def beyond_chance(singles: pd.Series | int, size: pd.Series | int) -> pd.Series:
        return singles > 3 * rate * size + 10

    is_single = is_held & (stored.offered == 1)
    telling = beyond_chance(is_single.groupby(stored.batch).sum(), sizes[held.index])
    in_whole = stored.content[is_single & stored.batch.isin(held.index[whole])].nunique()
    is_resent = (whole & telling).any() or beyond_chance(in_whole, sizes.sum())
    return held.index[(whole | telling) & is_resent]


def _holds_all(database: Database, stored: pd.DataFrame, size: int, offered: int) -> bool:
    """Whether each stored row is offered, and not by luck. This also works when there are few distinct rows."""
    kinds = stored.groupby("content").offered.agg(["size", "first"])
    then, now = kinds["size"].to_numpy(), kinds["first"].to_numpy()
    if len(stored) < size or (now < then).any():
        return False
    if database.value("SELECT EXISTS (FROM repeats WHERE batch = (SELECT max(batch) FROM batches))"):
        return True  # as the last table did
    from scipy.special import bdtrc

    # The chance that new rows would have this many of a kind, given its share in both tables.
    return bool(np.prod(bdtrc(then - 1, then + now, offered / (offered + size))) < _LEAST_CHANCE)
