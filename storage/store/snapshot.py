"""A snapshot: the rows that a model may train on, after all corrections."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from regrow.datasets.dataset import Dataset
from regrow.datasets.entities import group_codes
from regrow.datasets.from_rows import dataset_of, require_enough_rows
from regrow.datasets.periods import latest_believable
from regrow.history.computing import History
from regrow.history.sources import LABEL, ROW, TIME, Source
from regrow.score.documents import SnapshotName
from regrow.spec.resolving import time_span
from regrow.storage.project import Project
from regrow.storage.store.current_rows import define_current
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.history_rows import counted_rows, history_rows
from regrow.storage.store.side_tables import SideTables
from regrow.storage.store.snapshot_history import events_digest, read_events
from regrow.storage.store.typed_rows import columns_of, feature_column, opened_typed
from regrow.system.memory import ROW_BYTES, require_room
from regrow.system.spill import spilled_columns
from regrow.tables.arrays import compact
from regrow.tables.schema.hashing import table_digest
from regrow.tables.schema.instants import REMAINDER, as_seconds, remainder_in
from regrow.tables.schema.preparing import as_format_1
from regrow.tables.schema.schema import Schema

_CLASS_BYTES = 24
"""For each row and class: its score, gradients and predictions."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    name: SnapshotName
    dataset: Dataset
    contents: np.ndarray
    """For each row, the hash of the stored row that gave its features."""
    label_batches: np.ndarray
    """For each row, the batch that gave its label."""
    fingerprint: str
    """Changes when a trainable row does, and only then."""
    immature: int
    """How many labels are not mature yet, by label_delay."""
    retracted: tuple[int, ...]

    @property
    def row_ids(self) -> np.ndarray:
        """For each row, the id of the stored row that gave its features."""
        assert self.dataset.ids is not None
        return self.dataset.ids


def take_snapshot(project: Project, as_of: SnapshotName | None = None) -> Snapshot:
    """The trainable rows now or, given an earlier snapshot's name and its spec, as they were then."""
    schema = project.schema
    with opened_typed(project) as database:
        database.limit_memory(len(schema.types))
        if as_of is None:
            define_current(database, schema)
            batches, releases = astuple(counted_rows(database))
            cutoff = label_cutoff(database, project)
        else:
            batches, releases, cutoff = as_of.batches, as_of.releases, as_of.label_cutoff
            define_current(database, schema, batches, releases)
        _define_trainable(database, project, cutoff)
        row_ids, labels, label_batches, contents, parsed = _trainable_rows(database, schema)
        immature, retracted = _count_immature(database, project, cutoff), _batches(database, "retracted")
        own = (
            _own_history(database, schema, parsed, row_ids, labels)
            if schema.learns_history or schema.history
            else None
        )
    if schema.format == 1:  # only when the rows of an old version are rebuilt
        parsed = as_format_1(parsed, schema.types)
    sides = SideTables(project, as_of.side_parts if as_of else None)
    side_parts = as_of.side_parts if as_of else sides.save_new_rows(schema, parsed)
    sources, events = read_events(project, as_of.events if as_of else None) if own is not None else ({}, {})
    dataset = dataset_of(
        parsed, labels, schema, sides, None if own is None else History(schema, {None: own, **sources})
    )
    columns = _compact_features(dataset.columns, parsed, project.scratch)
    dataset = replace(dataset, columns=columns, ids=row_ids, scratch=project.scratch)
    name = SnapshotName(batches, releases, cutoff, project.spec.digest(), side_parts, events)
    fingerprint = _fingerprint(dataset, parsed, schema)
    if dataset.times is not None:
        fingerprint += events_digest(sources, dataset.times.max(initial=-np.inf))
    return Snapshot(name, dataset, contents, label_batches, fingerprint, immature, retracted)


def _own_history(
    database: Database, schema: Schema, parsed: pa.Table, row_ids: np.ndarray, labels: np.ndarray
) -> Source:
    """Rows that have no mature label, or that are older than the window, are history too."""
    assert schema.time
    if schema.weight or database.value("SELECT count(*) FROM current") > len(parsed):
        return Source(history_rows(database, [*schema.snapshot_columns(), LABEL, ROW]))
    added = {TIME: as_seconds(parsed[schema.time], remainder_in(parsed)), LABEL: labels, ROW: row_ids}
    return Source(pa.table(dict(zip(parsed.column_names, parsed.columns, strict=True)) | added))


def _batches(database: Database, condition: str) -> tuple[int, ...]:
    return tuple(
        batch for (batch,) in database.run(f"SELECT batch FROM batches WHERE {condition} ORDER BY 1")
    )


def _trainable_rows(
    database: Database, schema: Schema
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, pa.Table]:
    """Their ids, labels, batches of labels and hashes, and the columns that training reads."""
    names, stored_as = schema.snapshot_columns(), feature_column(schema)
    rows = database.value("SELECT count(*) FROM trainable")
    # LightGBM's bins take one byte for each cell.
    row_bytes = ROW_BYTES + len(names) + _CLASS_BYTES * len(schema.target.classes)
    fix = "Set window in regrow.toml to learn from recent rows only."
    require_room(rows * row_bytes, f"Learning from {rows:,} rows", fix)
    label_batch = f"(coalesce(label_row, row_id) >> {ROW_BITS})::INTEGER"
    ordered = database.table(
        f"SELECT row_id, label, {label_batch} FROM trainable ORDER BY first_row"
    ).combine_chunks()
    row_ids, labels, label_batches = (column.to_numpy() for column in ordered.columns)
    wanted = {name: stored_as[name] for name in names}
    if database.value("SELECT EXISTS (FROM features WHERE remainder != 0)"):
        wanted[REMAINDER] = "remainder"
    contents, *cells = spilled_columns(
        columns_of(database, row_ids, ["content", *wanted.values()]), database.project.scratch
    )
    return row_ids, labels, label_batches, contents.to_numpy(), pa.table(cells, list(wanted))


def _compact_features(features: pa.Table, parsed: pa.Table, scratch: Path) -> pa.Table:
    """The parsed columns are compact already; joined and derived ones are not."""
    stored = set(parsed.column_names)
    added = [name for name in features.column_names if name not in stored]
    made = dict(
        zip(added, spilled_columns((compact(features[name]) for name in added), scratch), strict=True)
    )
    return pa.table({name: made[name] if name in made else parsed[name] for name in features.column_names})


def _fingerprint(dataset: Dataset, parsed: pa.Table, schema: Schema) -> str:
    table = dataset.columns.append_column("\x1flabel", pa.array(dataset.target))
    for role in (schema.time, schema.group, schema.weight):
        if role and role not in table.column_names:
            table = table.append_column(role, parsed[role])
    return table_digest(table)


def _count_immature(database: Database, project: Project, cutoff: float | None) -> int:
    query = f"SELECT count({mature_label(project)}) FROM current WHERE time > ?"
    return 0 if cutoff is None else database.value(query, cutoff)


def require_trainable(database: Database, project: Project, source: str) -> None:
    """Refuse a store whose trainable rows cannot make a model."""
    schema = project.schema
    define_current(database, schema)
    cutoff = label_cutoff(database, project)
    _define_trainable(database, project, cutoff)
    group = schema.group and f", {feature_column(schema)[schema.group]}"
    joined = "JOIN features USING (row_id)" if group else ""
    table = database.table(f"SELECT t.label{group or ''} FROM trainable t {joined}")
    immature = _count_immature(database, project, cutoff)
    require_enough_rows(
        schema.target.task, table[0].to_numpy(), group_codes(table[1]) if group else None, source, immature
    )


def label_cutoff(database: Database, project: Project) -> float | None:
    """The latest time with a mature label. It counts from the newest row, however old the export is."""
    if not (delay := project.schema.label_delay) or project.schema.within:  # a log gives only final labels
        return None
    query = "SELECT time FROM current WHERE time <= ? ORDER BY time DESC LIMIT 10"
    latest = np.array([moment for (moment,) in database.run(query, _present(project))] or [_present(project)])
    return (latest_believable(latest) if project.schema.dated else float(latest[0])) - delay


def mature_label(project: Project) -> str:
    """SQL for the label of a row that is old enough."""
    return "coalesce(label, 0)" if project.spec.unlabelled == "negative" else "label"


def _present(project: Project) -> float:
    """Later rows are ignored as the newest, so that a mistyped date moves neither the cut-off nor the window."""
    return time.time() if project.schema.dated else 1e300


def _define_trainable(database: Database, project: Project, cutoff: float | None) -> None:
    label = mature_label(project)
    mature = f"{label} IS NOT NULL" + ("" if cutoff is None else f" AND time <= {float(cutoff)!r}::DOUBLE")
    recent = "true"
    if window := time_span(project.spec, "window"):
        newest = database.value(
            f"SELECT max(time) FROM current WHERE {mature} AND time <= ?", _present(project)
        )
        recent = "true" if newest is None else f"time > {newest - window!r}::DOUBLE"
    rows = f"SELECT * REPLACE ({label} AS label) FROM (FROM current WHERE {mature} AND {recent})"
    database.run(f"CREATE OR REPLACE TEMP VIEW trainable AS {rows}")
