"""Looking back in the store at the rows that a version came from."""

from datetime import datetime

import numpy as np
from msgspec import structs

from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.score.documents import SnapshotName
from regrow.storage.project import Project
from regrow.storage.store.current_rows import define_current, positions_among
from regrow.storage.store.snapshot import Snapshot, mature_label, take_snapshot
from regrow.storage.store.typed_rows import opened_typed


def past_of(project: Project, today: Snapshot, then: SnapshotName, seen: np.ndarray | None = None) -> Past:
    """The snapshot of that name under today's spec. `seen` narrows it to what a version learned from."""
    sides = today.name.side_parts | then.side_parts
    rows = take_snapshot(project, structs.replace(then, side_parts=sides)).dataset
    assert rows.ids is not None
    with opened_typed(project) as database:
        now = positions_among(database, rows.ids, today.row_ids)
    counts = np.ones(len(rows), bool) if seen is None else (now < 0) | seen[now]
    earlier_positions, there = np.full(len(today.row_ids), -1), np.flatnonzero(counts & (now >= 0))
    earlier_positions[now[there]] = there
    return Past(rows, np.flatnonzero(counts), earlier_positions)


def name_at(project: Project, today: Snapshot, moment: datetime) -> SnapshotName:
    """For a version that does not say which rows it came from: those stored before it was made."""
    with opened_typed(project) as database:
        batches = database.run("SELECT batch FROM batches WHERE NOT retracted AND stored_at < ?", moment)
    return structs.replace(today.name, batches=tuple(batch for (batch,) in batches))


def is_revised(project: Project, today: Snapshot, then: SnapshotName, seen: np.ndarray) -> bool:
    """Whether any of these rows may have changed since. Far quicker than `past_of`."""
    if any(today.name.side_parts.get(side, parts) != parts for side, parts in then.side_parts.items()):
        return True
    if not project.schema.key:
        return False
    with opened_typed(project) as database:
        define_current(database, project.schema, then.batches, then.releases)
        label = mature_label(project)
        found = database.table(
            f"SELECT row_id, {label} FROM current WHERE {label} IS NOT NULL AND key_id IN (FROM revisited)"
        )
        ids, labels = (column.to_numpy() for column in found.columns)
        now = positions_among(database, ids, today.row_ids) if len(ids) else np.empty(0, np.intp)
    changed = (today.row_ids[now] != ids) | (today.dataset.target[now] != labels)
    return bool((changed & (now >= 0) & seen[now]).any())
