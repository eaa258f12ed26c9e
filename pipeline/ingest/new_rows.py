"""Finding the new rows of a table, and telling the user what became of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from msgspec import Struct

from regrow.datasets.periods import are_dates
from regrow.errors import DataError
from regrow.storage.file_marks import FileMark, FolderMark
from regrow.storage.project import FRAME
from regrow.storage.store.batches import Incoming
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.deduplication import Content, Matches, StoredStart, match_rows
from regrow.storage.store.forgotten import forgotten_by_earlier_keys
from regrow.storage.store.resent_rows import resent_rows
from regrow.tables.names import match_columns
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import require_columns
from regrow.tables.schema.rows import TypedRows, holds_only_labels, type_rows
from regrow.tables.schema.schema import Schema


class Receipt(Struct, frozen=True):
    """What became of one file or query."""

    source: str
    batch: int | None = None
    """None if there was nothing new to store."""
    rows: int = 0
    new: int = 0
    corrected: int = 0
    late_labels: int = 0
    unlabelled: int = 0
    quarantined: int = 0
    already_stored: int = 0
    notes: tuple[str, ...] = ()
    events: str | None = None
    """The event table that it went to."""

    def sentence(self) -> str:
        if self.batch is None:
            return f"{self.source}: nothing new."
        counts = {
            "new": self.new,
            "corrected": self.corrected,
            "late labels": self.late_labels,
            "without a label": self.unlabelled,
            "in quarantine": self.quarantined,
            "stored before": self.already_stored,
        }
        listed = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        table = f" of the events {self.events!r}" if self.events else ""
        return f"{self.source}: stored as batch {self.batch}{table} ({listed})."


class Examined(NamedTuple):
    rows: TypedRows
    labels_only: bool
    notes: tuple[str, ...]


def examine(raw: RawTable, schema: Schema, typed: TypedRows | None = None) -> Examined:
    """Check that a table has its columns, and parse it unless `typed` is given. This needs no store."""
    names = raw.cells.column_names
    known = set(match_columns(schema.types, names).values())
    unknown = [name for name in names if name not in known]
    labels_only = holds_only_labels(raw, schema)
    if not labels_only:
        fix = "Add what is missing to the file or, if it is gone for good, to drop in regrow.toml."
        if unknown:
            fix = f"If a column was renamed (new here: {', '.join(map(repr, unknown[:8]))}), rename it back. {fix}"
        require_columns(raw.source, names, schema.training_columns(), fix)
        # With a key, the label can come later. But an unknown column may be the target under a new name.
        if unknown or not schema.key:
            fix = "It holds the target. Add it, with empty cells if the labels are not known yet."
            require_columns(raw.source, names, schema.target.reads, fix)
    notes = [f"{raw.source}: skipped {what}." for what in raw.skipped]
    if unknown:
        listed = ", ".join(map(repr, unknown[:8])) + (" and more" if len(unknown) > 8 else "")
        notes.append(f"{raw.source}: {listed} will be stored, but not used until listed under [columns].")
    return Examined(typed or type_rows(raw, schema, labels_only=labels_only), labels_only, tuple(notes))


def compare(
    database: Database, schema: Schema, raw: RawTable, examined: Examined, file: FileMark | None
) -> Incoming:
    """Find the rows of an examined table that the store does not have. `file` is None for a query."""
    rows, labels_only, notes = examined.rows, examined.labels_only, list(examined.notes)
    source = file.source if file else raw.source
    content = Content(raw, rows, source) if file else None
    start = content.stored_start(database, labels_only=labels_only) if content else StoredStart()
    is_new = np.arange(len(rows.labels)) >= start.rows
    if start.batch and database.value("SELECT retracted FROM batches WHERE batch = ?", start.batch):
        notes.append(
            f"{raw.source}: its first {start.rows:,} rows came with batch {start.batch}, which is retracted. "
            f"`regrow data retract {start.batch}{database.project.data_option} --undo` brings them back."
        )
    matches, forgotten = None, forgotten_by_earlier_keys(database, raw, schema) & is_new
    if schema.key and is_new.any():
        query = None if file or schema.within is not None else source  # rows that regrow makes are no query's
        matches = match_rows(database, rows, labels_only=labels_only, only_source=query)
        forgotten |= matches.forgotten & is_new
        if labels_only:
            notes += _check_label_keys(raw.source, schema, matches, is_new & ~forgotten)
        is_new &= ~_unchanged(rows, matches)
    elif is_new.any():
        is_rewrite = isinstance(file, FolderMark) and file.rewritten
        matches = Matches.without_key(
            resent_rows(database, rows, is_rewrite=is_rewrite or _are_timed_events(rows, schema))
        )
        is_new &= ~matches.known
        if not is_new.any():  # Not remembered, so that the table is new once the earlier batch is retracted.
            content = None
        only_grew = isinstance(file, FolderMark) and not is_rewrite
        if not (start.rows or only_grew or source == FRAME):
            notes += _notes_without_key(database, source, rows, matches)
    if forgotten.any():
        notes.append(f"{raw.source}: {forgotten.sum():,} rows of forgotten keys are left out.")
    new_rows = np.flatnonzero(is_new & ~forgotten)
    return Incoming(source, raw, rows, labels_only, file, content, start, matches, new_rows, tuple(notes))


def make_receipt(
    incoming: Incoming, batch: int | None, quarantined: np.ndarray, warnings: Sequence[str] = ()
) -> Receipt:
    rows, matches, labels_only = incoming.rows, incoming.matches, incoming.labels_only
    good = incoming.new_rows[~np.isin(incoming.new_rows, quarantined)]
    labelled = ~np.isnan(rows.labels[good])
    known = late = np.zeros(len(good), bool)
    if matches and rows.key_ids is not None:
        known = matches.known[good] | rows.repeated(good)
        late = labelled & (matches.awaited[good] | labels_only)
    return Receipt(
        incoming.source,
        batch,
        rows=len(rows.labels),
        new=0 if labels_only else int((~known).sum()),
        corrected=0 if labels_only else int((known & ~late).sum()),
        late_labels=int(late.sum()),
        unlabelled=int((~labelled).sum()),
        quarantined=len(quarantined),
        already_stored=len(rows.labels) - len(incoming.new_rows),
        notes=(*incoming.notes, *warnings),
    )


def _unchanged(rows: TypedRows, matches: Matches) -> np.ndarray:
    """For each row, whether the table's last row with that key and time equals the stored one."""
    repeats = matches.repeats >= 0
    if not repeats.any():
        return repeats
    identity = [rows.key_ids, rows.times.to_numpy(), rows.remainders]
    return pd.Series(repeats).groupby(identity, dropna=False).transform("last").to_numpy()


def _are_timed_events(rows: TypedRows, schema: Schema) -> bool:
    """Two events that are equal down to the second are one, if they come in different files."""
    if schema.target.name:
        return False
    times = rows.times.drop_null().to_numpy()
    return bool(
        (times % (60 if schema.dated else 1)).any() or (not schema.dated and are_dates(np.r_[times, 0]))
    )


def _notes_without_key(database: Database, source: str, rows: TypedRows, matches: Matches) -> list[str]:
    [(batch, stored_rows)] = database.run(
        "SELECT max(batch), sum(rows) FROM batches WHERE source = ? AND NOT retracted", source
    )
    if (
        batch and not database.project.schema.target.name
    ):  # An export of the latest events replaces no older ones.
        own = f"row_id >> {ROW_BITS} IN (SELECT batch FROM batches WHERE source = ? AND NOT retracted)"
        query = (
            f"SELECT max(row_id >> {ROW_BITS}), count(*) FROM features WHERE {own} AND time > ? AND time < ?"
        )
        [(batch, stored_rows)] = database.run(query, source, *pc.min_max(rows.times).as_py().values())
    if not batch or stored_rows <= matches.known.sum():
        return []
    return [
        f"{source} has changed since batch {batch}, and with no key it changes no stored row. "
        f"If it replaces that batch, run `regrow data retract {batch}{database.project.data_option}` and "
        "ingest it again."
    ]


def _check_label_keys(source: str, schema: Schema, matches: Matches, is_new: np.ndarray) -> list[str]:
    """Refuse labels that match several stored rows, and give a note on those that match none."""
    if ambiguous := (matches.ambiguous & is_new).sum():
        raise DataError(
            f"{source} has {ambiguous:,} labels for keys that are stored at several times. "
            f"Add the column {schema.time!r}, to say which row each label is for."
        )
    if unmatched := (~matches.known & is_new).sum():
        return [f"{source}: {unmatched:,} labels match no stored row. They apply if their rows arrive."]
    return []
