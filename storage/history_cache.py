"""What scoring reads history from: Parquet copies of the columns that a model needs, so that it opens no store.

A copy follows its store. New batches add a part with their own rows, and any other change writes it again. All of it
can be deleted, and is then made again.
"""

import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.errors import RegrowError
from regrow.history.scoring import Tables
from regrow.history.sources import (
    FIRST_ROW,
    KEY,
    LABEL,
    LABEL_BATCH,
    ROW,
    SourceName,
    source_columns,
    without_labels,
)
from regrow.score.bundle import Bundle
from regrow.score.documents import StoredEvents
from regrow.spec.settings import digest_of
from regrow.storage.parquet_files import read_checked, write_checked
from regrow.storage.project import Project
from regrow.storage.records import read_derived, read_store_summary, require_store_unless_new, write_record
from regrow.system.files import remove
from regrow.tables.arrays import compact, widen
from regrow.tables.schema.schema import Schema

_MANIFEST, _MOST_PARTS = "parts.json", 400


class Parts(Struct, frozen=True):
    state: str
    """That of the store when they were written."""
    counted: StoredEvents
    files: tuple[str, ...]


class HistoryCache:
    """Reads a version's history."""

    def __init__(self, project: Project, bundle: Bundle) -> None:
        self._project, self._spec = project, bundle.files.get("regrow.toml")
        self._watched: list[str] = []
        self._read: tuple[object, Tables] = None, {}

    def __call__(self, schema: Schema, columns: Mapping[SourceName, Sequence[str]]) -> Tables:
        if not self._watched:
            stores = [self._store(source).store_summary_path for source in columns]
            self._watched = [str(path) for path in (*stores, self._project.spoilt_path)]
        if (stamps := list(map(_stamp, self._watched))) != self._read[0]:
            self._read = (
                stamps,
                {source: self._table(schema, source, names) for source, names in columns.items()},
            )
        return self._read[1]

    def update(self, schema: Schema, source: SourceName, names: Sequence[str]) -> tuple[Path, Parts]:
        """Bring the copy up to date, and say where it is."""
        folder = self._project.history / digest_of([source, _meaning(schema, source, names)])
        parts, store = read_derived(folder / _MANIFEST, Parts), self._store(source)
        if not parts or parts.state != read_store_summary(store).state:
            with self._project.lock("history"):
                parts = self._write(folder, schema, source, names)
        return folder, parts

    def _table(self, schema: Schema, source: SourceName, names: Sequence[str]) -> pa.Table:
        folder, parts = self.update(schema, source, names)
        try:
            table = _joined(folder, parts)
        except FileNotFoundError, RegrowError:  # damaged, or just replaced
            with self._project.lock("history"):
                remove(folder)
                table = _joined(folder, self._write(folder, schema, source, names))
        if LABEL in names and self._project.spoilt_path.exists():
            table = without_labels(table, _is_spoilt(self._project, table))
        return table.select(
            [name for name in table.column_names if name not in (ROW, FIRST_ROW, LABEL_BATCH)]
        )

    def _store(self, source: SourceName) -> Project:
        return Project(self._project.folder, self._project.events / source) if source else self._project

    def _write(self, folder: Path, schema: Schema, source: SourceName, names: Sequence[str]) -> Parts:
        # DuckDB is slow to import, and scoring seldom comes here.
        from regrow.storage.event_tables import store_named
        from regrow.storage.store.current_rows import define_current
        from regrow.storage.store.history_rows import counted_rows, first_id_after, history_rows, only_grew
        from regrow.storage.store.typed_rows import opened_typed
        from regrow.storage.working_copy import working_copy

        live, project, old = (
            self._store(source),
            Project(self._project.folder),
            read_derived(folder / _MANIFEST, Parts),
        )
        require_store_unless_new(live)
        if not live.store_path.exists():
            raise RegrowError(
                f"The model reads history from {live.state}, which is missing. Restore it from a backup."
            )
        state = read_store_summary(live).state
        with ExitStack() as stack:
            if is_copy := _meaning(project.schema, source, names) != _meaning(schema, source, names):
                project = stack.enter_context(working_copy(project, self._spec))
            store = store_named(project, source) if source else project
            database = stack.enter_context(opened_typed(store))
            state, counted = state if is_copy else read_store_summary(live).state, counted_rows(database)
            if old and old.state == state:
                return old
            files, among, condition = tuple[str, ...](), "true", "true"
            # With the same batches and another state, rows were erased or typed again.
            if (
                old
                and len(old.files) < _MOST_PARTS
                and old.counted != counted
                and only_grew(database, old.counted, counted)
            ):
                files, first = old.files, first_id_after(old.counted)
                among = (
                    f"key_id IN (SELECT key_id FROM features WHERE row_id >= {first})"
                    if store.schema.key
                    else f"row_id >= {first}"
                )
                condition = f"greatest(row_id, label_row) >= {first}"
            define_current(database, store.schema, among=among)
            keyed = [FIRST_ROW, *[KEY] * (source is None)] if store.schema.key else []
            table = history_rows(
                database, [*names, *keyed, *[ROW, LABEL_BATCH] * (LABEL in names)], condition
            )
            parts = Parts(state, counted, (*files, f"{uuid.uuid4().hex}.parquet"))
            write_checked(folder / parts.files[-1], table)
        write_record(folder / _MANIFEST, parts)
        for path in folder.iterdir():
            if path.name not in (_MANIFEST, *parts.files):
                remove(path)
        return parts


def update_history(project: Project, bundle: Bundle) -> set[Path]:
    """Bring a version's copies up to date, and give their folders."""
    schema, cache = bundle.metadata.schema, HistoryCache(project, bundle)
    features = schema.history_for(bundle.metadata.preprocessing.encoder.inputs)
    return {
        cache.update(schema, source, names)[0]
        for source, names in source_columns(features.values(), schema).items()
    }


def remove_history(project: Project, but: set[Path] | None = None) -> None:
    if project.history.exists():
        with project.lock("history"):
            for folder in set(project.history.iterdir()) - (but or set()):
                remove(folder)


def record_spoilt(project: Project, row_ids: np.ndarray, label_batches: np.ndarray) -> None:
    """Labels that look broken stay out of the history, until they are corrected or a retrain finds them sound."""
    if len(row_ids):
        write_checked(project.spoilt_path, pa.table({"row_id": row_ids, "label_batch": label_batches}))
    else:
        project.spoilt_path.unlink(missing_ok=True)


def _is_spoilt(project: Project, table: pa.Table) -> np.ndarray:
    """A batch counts as mended once any of its labels is. Hiding only those that were right would bias the rest."""
    spoilt = read_checked(project.spoilt_path, "Delete it, and run `regrow train --force`.")
    batches, places = spoilt["label_batch"], pc.index_in(spoilt["row_id"], table[ROW].combine_chunks())
    is_unchanged = pc.equal(table[LABEL_BATCH].take(places), batches).fill_null(False).to_numpy()
    is_left = ~np.isin(batches, batches.to_numpy()[~is_unchanged])
    return np.isin(np.arange(len(table)), places.filter(is_left).to_numpy())


def _meaning(schema: Schema, source: SourceName, names: Sequence[str]) -> object:
    """All of a schema that the copy's values depend on."""
    if source and source not in schema.events:
        return None
    types, time = (
        (schema.event_types(source), schema.events[source].time) if source else (schema.types, schema.time)
    )
    labels = (schema.target, schema.weight, schema.unlabelled_is_negative) if LABEL in names else None
    return (
        [(name, types.get(name)) for name in (*names, str(time))],
        labels,
        schema.read,
        () if source else schema.key,
    )


def _joined(folder: Path, parts: Parts) -> pa.Table:
    tables = [read_checked(folder / name, "") for name in parts.files]
    if len(tables) == 1:
        return tables[0].combine_chunks()
    columns = {}
    for name in tables[0].column_names:  # Each part has its own compact types.
        pieces = [table[name] if name.startswith("\x1f") else widen(table[name]) for table in tables]
        whole = pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)
        columns[name] = (
            pa.chunked_array([whole.combine_chunks()]) if name.startswith("\x1f") else compact(whole)
        )
    table = pa.table(columns)
    if FIRST_ROW not in columns:
        return table
    # A later part has the rows that it corrects or labels again.
    _, from_end = np.unique(table[FIRST_ROW].to_numpy()[::-1], return_index=True)
    return table.take(len(table) - 1 - from_end)


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)  # noqa: PTH116 (it is called for each request)
        return status.st_ino, status.st_mtime_ns
    return None
