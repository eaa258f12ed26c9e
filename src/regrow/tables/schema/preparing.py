"""From a table as it was read to a model's input columns. Training and scoring both come through here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError, did_you_mean
from regrow.system.spill import spilled_columns
from regrow.tables.arrays import widen
from regrow.tables.kinds import ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions, keeping_labels
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.labels import plain_spelling
from regrow.tables.raw import RawTable, with_conventions_of
from regrow.tables.schema.instants import REMAINDER, as_seconds, remainders
from regrow.tables.schema.schema import Schema, Target


class SideReader(Protocol):
    def __call__(self, schema: Schema, name: str, *, may_be_recent: bool = False) -> pa.Table:
        """A side table's parsed rows, at most one for each key and time. `may_be_recent` allows a quicker look."""


@dataclass(frozen=True)
class ParsedTable:
    table: pa.Table
    raw: RawTable
    unreadable: dict[str, np.ndarray]
    """For each column that has any, the positions of cells that are not of its type. They are null."""

    def cell(self, name: str, row: int) -> object:
        """A cell as it was written."""
        return self.raw.cells[match_columns([name], self.raw.cells.column_names)[name]][row].as_py()

    def warnings(self, types: Mapping[str, ColumnType]) -> dict[str, str]:
        """A warning for each column that has unreadable cells, by topic."""
        return {
            f"unreadable {name}": f"{name!r} has cells that are not of the type {types[name]}, such as "
            f"{self.cell(name, rows[0])!r:.60}; they were scored as missing."
            for name, rows in self.unreadable.items()
        }


def parse_table(
    raw: RawTable, types: Mapping[str, ColumnType], options: ReadOptions, target: Target | None = None
) -> ParsedTable:
    """These columns, found by name. One that the table lacks is all null. No class of `target` is missing."""
    present = match_columns(types, raw.cells.column_names)
    unreadable = {}

    def values_of(name: str) -> pa.ChunkedArray:
        holder = raw if name in present else RawTable(pa.table({name: pa.nulls(len(raw.cells))}), raw.source)
        own_options = keeping_labels(options, target.classes) if target and name == target.name else options
        parsed = parse_column(holder, present.get(name, name), types[name], own_options)
        if len(parsed.bad):
            unreadable[name] = parsed.bad
        return parsed.values

    columns = spilled_columns(map(values_of, types), raw.scratch)
    return ParsedTable(pa.table(columns, list(types)) if columns else raw.cells.select([]), raw, unreadable)


def require_columns(source: str, present: Sequence[str], wanted: Iterable[str], fix: str) -> dict[str, str]:
    """Each wanted name with its spelling among `present`, or an error that ends with `fix`."""
    wanted = list(wanted)
    found = match_columns(wanted, present)
    missing = [name for name in wanted if name not in found]
    if not missing:
        return found
    listed = ", ".join(map(repr, missing[:8])) + (f" and {len(missing) - 8} more" if len(missing) > 8 else "")
    near = did_you_mean(missing[0], set(present) - set(found.values())) if len(missing) == 1 else ""
    raise DataError(f"{source} lacks the column{'s' * (len(missing) > 1)} {listed}.{near} {fix}")


def split_names(lists: Iterable[str], present: Sequence[str]) -> list[str]:
    """The names in comma-separated lists, where a name among `present` may hold commas itself."""
    with_commas = [name for name in present if "," in name]
    names = []
    pieces = [piece for given in lists for piece in given.split(",")]
    while pieces:
        joined = [",".join(pieces[: name.count(",") + 1]) for name in with_commas]
        names.append(max([pieces[0], *match_columns(joined, with_commas)], key=len))
        pieces = pieces[names[-1].count(",") + 1 :]
    return [name for name in names if name.strip()]


def add_features(table: pa.Table, schema: Schema, names: Sequence[str], sides: SideReader | None) -> pa.Table:
    """The named features of parsed rows: side columns joined, unless already there, and the rest derived."""
    needed = set(schema.closure(names)).difference(table.column_names)
    if needed:
        from regrow import sql
        from regrow.tables.schema.asof import join_side
        from regrow.tables.schema.expressions import evaluate

        if schema.format == 1:
            table = as_format_1(table, schema.types)
        with sql.confine(sql.connect()) as connection:
            for side in schema.sides:
                if sides and schema.side_columns(side).keys() & needed:
                    table = join_side(connection, table, schema, side, sides(schema, side))
            for name, feature in schema.derived.items():
                if name in needed:
                    table = table.append_column(name, evaluate(connection, feature, table))
    return table.select(names)


def as_format_1(table: pa.Table, types: Mapping[str, ColumnType]) -> pa.Table:
    """Parsed rows as format 1 had them: with no remainder, and with the category "1.10" as "1.1"."""
    columns = {name: table[name] for name in table.column_names if name != REMAINDER}
    for name in columns:
        if types.get(name) == "category":
            labels = widen(columns[name])
            distinct = pc.unique(labels).drop_null()
            plain = pa.array(map(plain_spelling, distinct.to_pylist()), pa.string())
            columns[name] = plain.take(pc.index_in(labels, distinct))
    return pa.table(columns)


def row_times(raw: RawTable, schema: Schema) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Each row's time in seconds, and its remainder. Together they name its instant."""
    assert schema.time
    raw = with_conventions_of(raw, schema.all_types())
    [times] = parse_table(raw, {schema.time: schema.types[schema.time]}, schema.read).table.columns
    remainder = remainders(raw, schema.time, times, schema.read)
    return as_seconds(times, remainder), remainder


def row_keys(raw: RawTable, schema: Schema) -> pa.ChunkedArray:
    """Each row's key as one text, exact for ids of any size; null where a part of it is missing."""
    types: dict[str, ColumnType] = {
        name: "datetime" if schema.types[name] == "datetime" else "text" for name in schema.key
    }
    raw = with_conventions_of(raw, schema.all_types())
    parsed, parts = parse_table(raw, types, schema.read).table, []
    for name, kind in types.items():
        texts = parsed[name].cast(pa.string())
        if kind == "datetime" and (remainder := remainders(raw, name, parsed[name], schema.read)).any():
            exact = pc.binary_join_element_wise(texts, pa.array(remainder).cast(pa.string()), " ")
            texts = pc.if_else(remainder != 0, exact, texts)
        parts.append(texts)
    return pc.binary_join_element_wise(*parts, "\x1f")
