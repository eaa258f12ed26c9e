"""Side tables: their source files, and the rows that retrains have seen in them.

Seen rows are kept as Parquet parts, so that a source may hold only recent rows, a model's data can be rebuilt,
and scoring need not open the store.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError
from regrow.storage.file_marks import stamp
from regrow.storage.project import Project
from regrow.storage.side_parts import add_part, list_parts, read_part
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.tables.arrays import is_among
from regrow.tables.compact import widen
from regrow.tables.io.folders import Location
from regrow.tables.io.reading import read_raw
from regrow.tables.kinds import ColumnType
from regrow.tables.options import ReadOptions
from regrow.tables.parse.labels import respelt
from regrow.tables.raw import RawTable
from regrow.tables.schema.instants import REMAINDER, remainder_in, with_remainder
from regrow.tables.schema.preparing import parse_table, plainly_spelt, require_columns
from regrow.tables.schema.schema import Schema, SideJoin

_MOST_UNREADABLE = 0.05


class SideTables:
    """Reads a project's side tables; with `parts`, as they were when a snapshot counted that many parts."""

    def __init__(self, project: Project, parts: Mapping[str, int] | None = None) -> None:
        self._project, self._counts = project, parts
        self._cache: dict[str, tuple[object, pa.Table]] = {}

    def __call__(self, schema: Schema, name: str) -> pa.Table:
        parts, files = self.parts(schema, name), self._files(schema, name)
        if not parts and not files:
            raise DataError(
                f"The side table {name!r} has no file at {schema.sides[name].source!r}. Put one there, or "
                f"correct its source in regrow.toml."
            )
        state = [schema.sides[name], *((path, stamp(path)) for path in [*parts, *files])]
        if name not in self._cache or self._cache[name][0] != state:
            tables = [
                *(self._read_part(path, schema, name) for path in parts),
                *(_read_file(path, schema, name) for path in files),
            ]
            self._cache[name] = (state, _latest(tables, schema, name))
        return self._cache[name][1]

    def remember(self, schema: Schema, main: pa.Table) -> dict[str, int]:
        """Keep the rows that are new or changed in the sources, and read only kept rows from now on."""
        from regrow.tables.schema.hashing import row_hashes

        counts = {}
        with self._project.lock("side_tables"):
            for name in schema.sides_for(schema.features):
                for path in self._files(schema, name):
                    wait_until_written(path)
                parts, rows = self.parts(schema, name), self(schema, name)
                rows = pa.concat_tables([rows, *_blanks_for_twins(main, rows, schema.sides[name])])
                if parts:
                    kept = _latest([self._read_part(path, schema, name) for path in parts], schema, name)
                    rows = rows.filter(~is_among(row_hashes(rows), row_hashes(kept)))
                counts[name] = add_part(self._project, schema, name, rows)
        self._counts = counts
        return counts

    def _read_part(self, path: Path, schema: Schema, name: str) -> pa.Table:
        options = ReadOptions(as_written=schema.read.as_written)  # the others are for cells not yet parsed
        kept = read_part(self._project, path)
        rows = parse_table(RawTable(kept, path.name), _types(schema, name), options).table
        return rows.append_column(REMAINDER, pa.array(remainder_in(kept)))

    def parts(self, schema: Schema, name: str) -> list[Path]:
        parts = list_parts(self._project, schema, name)
        return parts if self._counts is None else parts[: self._counts[name]]

    def _files(self, schema: Schema, name: str) -> list[Location]:
        return matching_files(self._project, schema.sides[name].source) if self._counts is None else []


def _blanks_for_twins(main: pa.Table, side: pa.Table, join: SideJoin) -> Iterator[pa.Table]:
    """An empty side row for each key such as "1.10", if the main rows also have the "1.1" that it would match."""
    for name in join.on:
        if side[name].type == pa.string():
            keys = pa.chunked_array([pc.unique(widen(main[name]))])
            matched = respelt(keys, side[name])
            twins = keys.filter(pc.and_(pc.not_equal(matched, keys), pc.is_in(matched, keys.chunk(0))))
            blank = {field.name: pa.nulls(len(twins), field.type) for field in side.schema}
            earliest = pa.repeat(pc.min(side[join.time]), len(twins))
            yield pa.table(
                blank | {name: twins, join.time: earliest, REMAINDER: np.zeros(len(twins), np.int64)}
            )


def _types(schema: Schema, name: str) -> dict[str, ColumnType]:
    assert schema.time
    join = schema.sides[name]
    return (
        join.types
        | {column: schema.types[column] for column in join.on}
        | {join.time: schema.types[schema.time]}
    )


def _read_file(path: Location, schema: Schema, name: str) -> pa.Table:
    raw, types = read_raw(path, schema.read), _types(schema, name)
    require_columns(raw.source, raw.cells.column_names, types, f"Add it, or edit [side_tables.{name}].")
    parsed = parse_table(raw, types, schema.read)
    for column, rows in parsed.unreadable.items():
        if len(rows) > _MOST_UNREADABLE * len(raw.cells):
            raise DataError(
                f"{raw.source}: {len(rows):,} cells of {column!r}, such as {parsed.cell(column, rows[0])!r:.60}, "
                f"are not of the type {types[column]}. Fix the file, or edit [side_tables.{name}]."
            )
    return with_remainder(parsed.table, raw, schema.sides[name].time, schema.read)


def _latest(tables: list[pa.Table], schema: Schema, name: str) -> pa.Table:
    """One row for each key and time: the last."""
    join = schema.sides[name]
    table = pa.concat_tables(tables)
    table = table.filter(pc.is_valid(table[join.time]))
    if schema.format == 1:
        table = plainly_spelt(table, _types(schema, name))
    identity = [column for column in (*join.on, join.time, REMAINDER) if column in table.column_names]
    places = table.select(identity).append_column("\x1frow", pa.array(np.arange(len(table))))
    last = places.group_by(identity).aggregate([("\x1frow", "max")])["\x1frow_max"]
    return table.take(np.sort(last.to_numpy()))
