"""A snapshot: the rows that a model may learn from, as they stand."""

import time
from dataclasses import dataclass, replace

import numpy as np

from regrow.learn.examples import Examples
from regrow.learn.rows import examples_of, group_codes, require_examples
from regrow.score.documents import SnapshotName
from regrow.spec.resolving import time_span
from regrow.storage.batches import refresh_summary
from regrow.storage.current import define_current
from regrow.storage.database import Database
from regrow.storage.features import feature_column, opened_typed
from regrow.storage.project import Project
from regrow.storage.side_tables import SideTables
from regrow.tables.hashing import table_digest


@dataclass(frozen=True, eq=False)
class Snapshot:
    name: SnapshotName
    examples: Examples
    row_ids: np.ndarray
    """For each example, the stored row that gave its features."""
    contents: np.ndarray
    """That row's hash."""
    fingerprint: str
    """Changes when a trainable row does, and only then."""
    unsettled: int
    """Labelled rows that label_delay holds back."""
    retracted: tuple[int, ...]


def take_snapshot(project: Project, as_of: SnapshotName | None = None) -> Snapshot:
    """The trainable rows now or, given an earlier snapshot's name and its spec, as they were then."""
    schema = project.schema
    columns = {name: feature_column(schema)[name] for name in schema.training_columns()}
    with opened_typed(project) as database:
        if as_of is None:
            refresh_summary(project, database)
            batches = tuple(
                batch for (batch,) in database.run("SELECT batch FROM batches WHERE NOT retracted ORDER BY 1")
            )
            releases = database.value("SELECT coalesce(max(release), 0) FROM quarantine")
            cutoff = label_cutoff(database, project)
        else:
            batches, releases, cutoff = as_of.batches, as_of.releases, as_of.label_cutoff
            define_current(database, schema, batches, releases)
        _define_trainable(database, project, cutoff)
        table = database.table(f"""
            SELECT row_id, t.label, content, {", ".join(columns.values())}
            FROM trainable t JOIN features USING (row_id) ORDER BY first_row
        """)
        unsettled = database.value("SELECT count(label) FROM current WHERE time > ?", cutoff)
        retracted = tuple(
            batch for (batch,) in database.run("SELECT batch FROM batches WHERE retracted ORDER BY 1")
        )
    sides = SideTables(project, as_of.side_parts if as_of else None)
    side_parts = as_of.side_parts if as_of else sides.remember(schema)
    parsed = table.select(list(columns.values())).rename_columns(list(columns))
    row_ids = table["row_id"].to_numpy()
    examples = replace(examples_of(parsed, table["label"].to_numpy(), schema, sides), ids=row_ids)
    learned = examples.columns.append_column("\x1flabel", table["label"])
    for role in (schema.time, schema.group, schema.weight):
        if role and role not in learned.column_names:
            learned = learned.append_column(role, parsed[role])
    name = SnapshotName(batches, releases, cutoff, project.spec.digest(), side_parts)
    return Snapshot(
        name,
        examples,
        row_ids,
        table["content"].to_numpy(),
        table_digest(learned),
        unsettled,
        retracted,
    )


def require_trainable(database: Database, project: Project, source: str) -> None:
    """Refuse a store whose trainable rows cannot make a model."""
    schema = project.schema
    define_current(database, schema)
    cutoff = label_cutoff(database, project)
    _define_trainable(database, project, cutoff)
    group = f", {feature_column(schema)[schema.group]}" if schema.group else ""
    table = database.table(f"SELECT t.label{group} FROM trainable t JOIN features USING (row_id)")
    unsettled = database.value("SELECT count(label) FROM current WHERE time > ?", cutoff)
    require_examples(
        schema.target.task, table[0].to_numpy(), group_codes(table[1]) if group else None, source, unsettled
    )


def label_cutoff(database: Database, project: Project) -> float | None:
    """Labels settle by the data's clock: an export's last rows stay unsettled however old the export gets."""
    delay = time_span(project.spec, "label_delay")
    if not delay:
        return None
    newest = database.value("SELECT max(time) FROM current WHERE time <= ?", _present(project))
    return (_present(project) if newest is None else newest) - delay


def _present(project: Project) -> float:
    """So that one mistyped date in the future moves neither the cut-off nor the window."""
    schema = project.schema
    return time.time() if schema.time and schema.types[schema.time] == "datetime" else 1e300


def _define_trainable(database: Database, project: Project, cutoff: float | None) -> None:
    settled = "label IS NOT NULL" + ("" if cutoff is None else f" AND time <= {float(cutoff)!r}::DOUBLE")
    recent = "true"
    if window := time_span(project.spec, "window"):
        newest = database.value(
            f"SELECT max(time) FROM current WHERE {settled} AND time <= ?", _present(project)
        )
        recent = "true" if newest is None else f"time > {newest - window!r}::DOUBLE"
    database.run(f"CREATE OR REPLACE TEMP VIEW trainable AS FROM current WHERE {settled} AND {recent}")
