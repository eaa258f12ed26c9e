"""A table on its way into the store: which of its rows are news, and what to tell the user about it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct

from regrow.errors import DataError
from regrow.storage.file_marks import FileMark
from regrow.storage.project import FRAME
from regrow.storage.store.database import Database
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
        return f"{self.source}: stored as batch {self.batch} ({listed})."


@dataclass(frozen=True)
class Incoming:
    source: str
    raw: RawTable
    rows: TypedRows
    labels_only: bool
    file: FileMark | None
    content: Content | None
    """None for a query, whose rows are compared one by one."""
    start: StoredStart
    matches: Matches | None
    """None if all rows are in its seen start."""
    news: np.ndarray
    """The positions of the rows to store."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_mostly_known(self) -> bool:
        """Corrections and labels come in any size, so their size says nothing about truncation."""
        return self.labels_only or bool(self.matches and self.matches.known[self.start.rows :].mean() > 0.5)

    def receipt(self, batch: int | None, quarantined: np.ndarray) -> Receipt:
        good = self.news[~np.isin(self.news, quarantined)]
        labelled = ~np.isnan(self.rows.labels[good])
        known = late = np.zeros(len(good), bool)
        if self.matches and self.rows.key_ids is not None:
            known = self.matches.known[good] | self.rows.repeated(good)
            late = labelled & (self.matches.awaited[good] | self.labels_only)
        return Receipt(
            self.source,
            batch,
            rows=len(self.rows.labels),
            new=0 if self.labels_only else int((~known).sum()),
            corrected=0 if self.labels_only else int((known & ~late).sum()),
            late_labels=int(late.sum()),
            unlabelled=int((~labelled).sum()),
            quarantined=len(quarantined),
            already_stored=len(self.rows.labels) - len(self.news),
            notes=tuple(self.notes),
        )


class Examined(NamedTuple):
    rows: TypedRows
    labels_only: bool
    notes: list[str]


def examine(raw: RawTable, schema: Schema) -> Examined:
    """All that can be said of a table without the store. Refuses one that lacks a column."""
    names = raw.cells.column_names
    known = set(match_columns(schema.types, names).values())
    unknown = [name for name in names if name not in known]
    labels_only = holds_only_labels(raw, schema)
    if not labels_only:
        fix = "Add what is missing to the file or, if it is gone for good, to drop in regrow.toml."
        if unknown:
            fix = f"If a column was renamed (new here: {', '.join(map(repr, unknown[:8]))}), rename it back. {fix}"
        require_columns(raw.source, names, schema.training_columns(), fix)
        # With a key the label can follow later. Beside an unknown column, it may just have been renamed.
        if unknown or not schema.key:
            fix = "It holds the target. Add it, with empty cells if the labels are not known yet."
            require_columns(raw.source, names, schema.target.reads, fix)
    notes = [f"{raw.source}: skipped {what}." for what in raw.skipped]
    if unknown:
        listed = ", ".join(map(repr, unknown[:8])) + (" and more" if len(unknown) > 8 else "")
        notes.append(f"{raw.source}: {listed} will be stored, but not used until listed under [columns].")
    return Examined(type_rows(raw, schema, labels_only=labels_only), labels_only, notes)


def compare(
    database: Database, schema: Schema, raw: RawTable, examined: Examined, file: FileMark | None
) -> Incoming:
    """Find the rows of an examined table that the store does not have."""
    rows, labels_only, notes = examined
    source = file.source if file else raw.source
    content = Content(raw, rows, source) if file else None
    start = content.stored_start(database, labels_only=labels_only) if content else StoredStart()
    is_news = np.arange(len(rows.labels)) >= start.rows
    if start.batch and database.value("SELECT retracted FROM batches WHERE batch = ?", start.batch):
        notes.append(
            f"{raw.source}: its first {start.rows:,} rows came with batch {start.batch}, which is retracted. "
            f"`regrow data retract {start.batch} --undo` brings them back."
        )
    if (gone := forgotten_by_earlier_keys(database, raw, schema) & is_news).any():
        notes.append(f"{raw.source}: {gone.sum():,} rows of forgotten keys are left out.")
        is_news &= ~gone
    matches = None
    if schema.key and is_news.any():
        matches = match_rows(database, rows, labels_only=labels_only, only_source=None if file else source)
        notes += _keyed_notes(raw, schema, matches, is_news, labels_only)
        is_news &= ~matches.forgotten & ~_unchanged(rows, matches)
    elif is_news.any():
        matches = Matches.without_key(resent_rows(database, rows))
        is_news &= ~matches.known
        if not is_news.any():  # not remembered as seen: once its batch is retracted, this table is new
            content = None
    if matches and not schema.key and not start.rows and source != FRAME:
        [(same_name, its_rows)] = database.run(
            "SELECT max(batch), sum(rows) FROM batches WHERE source = ? AND NOT retracted", source
        )
        if same_name and its_rows > matches.known.sum():
            notes.append(
                f"{raw.source} has changed since batch {same_name}, and with no key it changes no stored row. "
                f"If it replaces that batch, run `regrow data retract {same_name}` and ingest it again."
            )
    return Incoming(
        source, raw, rows, labels_only, file, content, start, matches, np.flatnonzero(is_news), notes
    )


def _unchanged(rows: TypedRows, matches: Matches) -> np.ndarray:
    """Rows whose identity ends, in this table, just as it stands in the store."""
    repeats = matches.repeats >= 0
    if not repeats.any():
        return repeats
    identity = [rows.key_ids, rows.times.to_numpy(), rows.remainders]
    return pd.Series(repeats).groupby(identity, dropna=False).transform("last").to_numpy()


def _keyed_notes(
    raw: RawTable, schema: Schema, matches: Matches, is_news: np.ndarray, labels_only: bool
) -> list[str]:
    if labels_only and (unclear := int((matches.ambiguous & is_news).sum())):
        raise DataError(
            f"{raw.source} has {unclear:,} labels for keys that are stored at several times. "
            f"Add the column {schema.time!r}, to say which row each label is for."
        )
    notes = []
    if forgotten := int((matches.forgotten & is_news).sum()):
        notes.append(f"{raw.source}: {forgotten:,} rows of forgotten keys are left out.")
    if labels_only and (orphans := int((~matches.known & ~matches.forgotten & is_news).sum())):
        notes.append(
            f"{raw.source}: {orphans:,} labels match no stored row. They apply if their rows arrive."
        )
    return notes
