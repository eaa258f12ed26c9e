"""Joining a side table as of each row's time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow import sql
from regrow.tables.arrays import widen
from regrow.tables.parse.labels import match_spellings
from regrow.tables.schema.instants import as_utc, remainder_in
from regrow.tables.schema.schema import Schema


def join_side(
    connection: sql.Connection, table: pa.Table, schema: Schema, name: str, side: pa.Table
) -> pa.Table:
    """`table` with the columns of the latest side row that is at least `lag` older than each of its rows."""
    assert schema.time
    join = schema.sides[name]
    is_current = schema.format > 1  # Format 1 joined by the clock, and only on keys of the same spelling.
    zone = joining_zone(schema, name, side)
    # For a time that the clock skipped, each side takes the instant that cannot let a later row in.
    sides = (("main_rows", table, schema.time, "earliest"), ("side_rows", side, join.time, "latest"))
    for alias, rows, time, skipped in sides:
        keys = {f"k{index}": widen(rows[column]) for index, column in enumerate(join.on)}
        for key, column in zip(keys, join.on, strict=True):
            if is_current and alias == "main_rows" and side[column].type == pa.string():
                keys[key] = match_spellings(keys[key], side[column])
        times, remainder = widen(rows[time]), remainder_in(rows)
        times = as_utc(times, remainder, zone, skipped) if zone else times
        connection.register(
            alias, pa.table({"row": np.arange(len(rows)), "t": times, "r": remainder, **keys})
        )

    if schema.dated:
        instant = "epoch_us(t)::HUGEINT * 1000 + (r % 1000 + 1000) % 1000"
        length = "({} * 1e6)::HUGEINT * 1000"
    elif remainder_in(table).any() or remainder_in(side).any():
        instant, length = "t::HUGEINT + r", "({})::HUGEINT"
    else:
        instant, length = "t", "{}"
    lag, max_age = length.format("$lag::DOUBLE"), length.format("$max_age::DOUBLE")
    same_key = "".join(f"m.k{index} = s.k{index} AND " for index in range(len(join.on)))
    matches = connection.sql(
        f"""
        SELECT CASE WHEN $max_age IS NULL OR m.known_by - s.instant <= {max_age} THEN s.row END
        FROM (SELECT *, {instant} - {lag} AS known_by FROM main_rows) m
        ASOF LEFT JOIN (SELECT *, {instant} AS instant FROM side_rows) s ON {same_key} m.known_by >= s.instant
        ORDER BY m.row
        """,
        params={"lag": join.lag, "max_age": join.max_age},
    ).to_arrow_table()[0]
    for joined, column in schema.side_columns(name).items():
        table = table.append_column(joined, side[column].take(matches))
    return table


def joining_zone(schema: Schema, name: str, side: pa.Table) -> str | None:
    """The zone by which times become instants for the join. None joins them by the clock."""
    by_instants = schema.format > 1 and schema.dated and not _are_days(side[schema.sides[name].time])
    return schema.read.time_zone if by_instants else None


def _are_days(times: pa.ChunkedArray) -> bool:
    """Dates are joined by the calendar, where the day before is one day ago even if it had 23 hours."""
    return pc.all(pc.equal(pc.floor_temporal(times, unit="day"), times), min_count=0).as_py()
