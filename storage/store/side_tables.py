"""Side tables: their source files, and the rows that retrains have read from them.

Those rows are kept as numbered Parquet parts. So a source may hold only recent rows, a version's training rows
can be rebuilt, and scoring need not open the store. side_tables.json counts the parts, so a lost one is noticed.
"""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError, RegrowError
from regrow.spec.settings import digest_of
from regrow.storage.file_marks import stamp
from regrow.storage.parquet_files import read_checked, write_checked
from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.storage.store.forgotten import forgotten_ids, is_forgotten
from regrow.system.files import remove_partial
from regrow.tables.arrays import is_among, widen
from regrow.tables.io.folders import Location
from regrow.tables.io.reading import read_raw
from regrow.tables.kinds import ColumnType
from regrow.tables.options import ReadOptions
from regrow.tables.parse.labels import match_spellings
from regrow.tables.raw import RawTable
from regrow.tables.schema.instants import REMAINDER, remainder_in, with_remainder
from regrow.tables.schema.preparing import as_format_1, parse_table, require_columns, row_keys
from regrow.tables.schema.schema import Schema, SideJoin

_MAX_UNREADABLE_SHARE = 0.05
_RECENT_SECONDS = 0.5
"""Looking for changed files takes longer than scoring a row, so single requests do it only this often."""
_PART_NAMES = "[0-9]*.parquet"
_GO_ON = "to go on with what is left and what the source holds."


class SideTables:
    """Reads a project's side tables. With `part_counts`, it reads them as they were when a snapshot was taken."""

    def __init__(self, project: Project, part_counts: Mapping[str, int] | None = None) -> None:
        self._project, self._part_counts = project, part_counts
        self._cache: dict[str, tuple[object, pa.Table]] = {}
        self._fresh_until: dict[str, float] = {}

    def __call__(self, schema: Schema, name: str, *, may_be_recent: bool = False) -> pa.Table:
        if may_be_recent and time.monotonic() < self._fresh_until.get(name, 0):
            return self._cache[name][1]
        parts, files = self._parts(schema, name), self._files(schema, name)
        if not parts and not files:
            raise DataError(
                f"The side table {name!r} has no file at {schema.sides[name].source!r}. Put one there, or "
                f"correct its source in regrow.toml."
            )
        state = [schema.sides[name], *((path, stamp(path)) for path in [*parts, *files])]
        if name not in self._cache or self._cache[name][0] != state:
            tables = self._read_parts(parts, schema, name) + [
                _read_file(path, schema, name, self._project.scratch) for path in files
            ]
            self._cache[name] = (state, _latest(tables, schema, name))
        self._fresh_until[name] = time.monotonic() + _RECENT_SECONDS
        return self._cache[name][1]

    def save_new_rows(self, schema: Schema, main: pa.Table) -> dict[str, int]:
        """Save the sources' new and changed rows, and count the parts. From now on, only saved rows are read."""
        counts = {}
        with self._project.lock("side_tables"):
            for name in schema.sides_for(schema.features):
                for path in self._files(schema, name):
                    wait_until_written(path)
                rows = self(schema, name)
                rows = pa.concat_tables([rows, *_blank_rows_for_lookalikes(main, rows, schema.sides[name])])
                counts[name] = self._add_part(schema, name, rows)
        self._part_counts = counts
        return counts

    def _add_part(self, schema: Schema, name: str, rows: pa.Table) -> int:
        from regrow.tables.schema.hashing import row_hashes

        project, parts, folder = (
            self._project,
            self._parts(schema, name),
            _folder(self._project, schema, name),
        )
        if parts:
            saved = _latest(self._read_parts(parts, schema, name), schema, name)
            rows = rows.filter(~is_among(row_hashes(rows), row_hashes(saved)))
        if _joins_on_key(schema, name):
            rows = _without_keys(rows, schema, forgotten_ids(project))
        if len(rows) or not parts:
            parts.append(folder / f"{int(parts[-1].stem) + 1 if parts else 1:06}.parquet")
            write_checked(parts[-1], rows)
        if (counts := _saved_counts(project)).get(folder.name) != len(parts):
            write_record(project.side_counts_path, counts | {folder.name: len(parts)})
        return len(parts)

    def _read_parts(self, parts: list[Path], schema: Schema, name: str) -> list[pa.Table]:
        options = ReadOptions(as_written=schema.read.as_written)  # the other options are for unparsed cells
        tables = []
        for path in parts:
            saved = _read_part(self._project, path)
            rows = parse_table(RawTable(saved, path.name), _types(schema, name), options).table
            tables.append(rows.append_column(REMAINDER, pa.array(remainder_in(saved))))
        return tables

    def _parts(self, schema: Schema, name: str) -> list[Path]:
        folder = _folder(self._project, schema, name)
        expected, parts = _saved_counts(self._project).get(folder.name, 0), sorted(folder.glob(_PART_NAMES))
        if len(parts) < expected:
            raise RegrowError(
                f"Saved rows of the side table {name!r} are lost: {folder} has {len(parts)} of its {expected} "
                f"files. Restore it from a backup. Or delete {self._project.side_counts_path}, {_GO_ON}"
            )
        return parts if self._part_counts is None else parts[: self._part_counts[name]]

    def _files(self, schema: Schema, name: str) -> list[Location]:
        return matching_files(self._project, schema.sides[name].source) if self._part_counts is None else []


def erase_from_side_tables(project: Project, key_ids: np.ndarray) -> None:
    """Erase the rows of these keys. That includes side tables that the spec no longer has."""
    schema = project.schema
    unrelated = {_folder(project, schema, name) for name in schema.sides if not _joins_on_key(schema, name)}
    with project.lock("side_tables"):
        for folder in set(project.side_tables.glob("*/")) - unrelated:
            remove_partial(folder)
            for path in folder.glob(_PART_NAMES):
                rows = _read_part(project, path)
                has_key = set(schema.key) <= set(rows.column_names)
                if has_key and len(kept := _without_keys(rows, schema, key_ids)) < len(rows):
                    write_checked(path, kept)


def _joins_on_key(schema: Schema, name: str) -> bool:
    return bool(schema.key) and set(schema.sides[name].on) >= set(schema.key)


def _without_keys(rows: pa.Table, schema: Schema, key_ids: np.ndarray) -> pa.Table:
    if not len(key_ids):
        return rows
    return rows.filter(~is_forgotten(row_keys(RawTable(rows, "a side table"), schema), key_ids))


def _folder(project: Project, schema: Schema, name: str) -> Path:
    join = schema.sides[name]
    return project.side_tables / digest_of([name, join.on, join.time])


def _saved_counts(project: Project) -> dict[str, int]:
    return read_derived(project.side_counts_path, dict[str, int]) or {}


def _read_part(project: Project, path: Path) -> pa.Table:
    return read_checked(
        path, f"Restore it from a backup. Or delete it and {project.side_counts_path}, {_GO_ON}"
    )


def _blank_rows_for_lookalikes(main: pa.Table, side: pa.Table, join: SideJoin) -> Iterator[pa.Table]:
    """If the main rows have both "1.1" and "1.10", a blank side row keeps "1.10" from matching "1.1"."""
    for name in join.on:
        if side[name].type == pa.string():
            keys = pa.chunked_array([pc.unique(widen(main[name]))])
            matched = match_spellings(keys, side[name])
            alike = keys.filter(pc.and_(pc.not_equal(matched, keys), pc.is_in(matched, keys.chunk(0))))
            blank = {field.name: pa.nulls(len(alike), field.type) for field in side.schema}
            earliest = pa.repeat(pc.min(side[join.time]), len(alike))
            yield pa.table(
                blank | {name: alike, join.time: earliest, REMAINDER: np.zeros(len(alike), np.int64)}
            )


def _types(schema: Schema, name: str) -> dict[str, ColumnType]:
    assert schema.time
    join = schema.sides[name]
    return (
        join.types
        | {column: schema.types[column] for column in join.on}
        | {join.time: schema.types[schema.time]}
    )


def _read_file(path: Location, schema: Schema, name: str, scratch: Path) -> pa.Table:
    raw, types = read_raw(path, schema.read, scratch), _types(schema, name)
    require_columns(raw.source, raw.cells.column_names, types, f"Add it, or edit [side_tables.{name}].")
    parsed = parse_table(raw, types, schema.read)
    for column, rows in parsed.unreadable.items():
        if len(rows) > _MAX_UNREADABLE_SHARE * len(raw.cells):
            raise DataError(
                f"{raw.source}: {len(rows):,} cells of {column!r}, such as {parsed.cell(column, rows[0])!r:.60}, "
                f"are not of the type {types[column]}. Fix the file, or edit [side_tables.{name}]."
            )
    return with_remainder(parsed.table, raw, schema.sides[name].time, schema.read)


def _latest(tables: list[pa.Table], schema: Schema, name: str) -> pa.Table:
    """The last row of each key and time."""
    join = schema.sides[name]
    table = pa.concat_tables(tables)
    table = table.filter(pc.is_valid(table[join.time]))
    if schema.format == 1:
        table = as_format_1(table, _types(schema, name))
    identity = [column for column in (*join.on, join.time, REMAINDER) if column in table.column_names]
    numbered = table.select(identity).append_column("\x1frow", pa.array(np.arange(len(table))))
    last = numbered.group_by(identity).aggregate([("\x1frow", "max")])["\x1frow_max"]
    return table.take(np.sort(last.to_numpy()))
