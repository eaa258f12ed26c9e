"""Joining a side table as of each row's time."""

import numpy as np
import pyarrow as pa

from regrow import sql
from regrow.tables.compact import widen
from regrow.tables.preparing import as_seconds
from regrow.tables.schema import Schema


def join_side(
    connection: sql.Connection, table: pa.Table, schema: Schema, name: str, side: pa.Table
) -> pa.Table:
    """`table` with the columns of the latest side row that is at least `lag` older than each of its rows."""
    assert schema.time
    join = schema.sides[name]
    for alias, rows, time in (("main_rows", table, schema.time), ("side_rows", side, join.time)):
        keys = {f"k{index}": widen(rows[column]) for index, column in enumerate(join.on)}
        connection.register(
            alias, pa.table({"row": np.arange(len(rows)), "t": as_seconds(widen(rows[time])), **keys})
        )
    same_key = "".join(f"m.k{index} = s.k{index} AND " for index in range(len(join.on)))
    matches = connection.sql(
        f"""
        SELECT CASE WHEN $max_age IS NULL OR m.known_by - s.t <= $max_age THEN s.row END
        FROM (SELECT *, t - $lag AS known_by FROM main_rows) m
        ASOF LEFT JOIN side_rows s ON {same_key} m.known_by >= s.t
        ORDER BY m.row
        """,
        params={"lag": join.lag, "max_age": join.max_age},
    ).to_arrow_table()[0]
    for joined, column in schema.side_columns(name).items():
        table = table.append_column(joined, side[column].take(matches))
    return table
