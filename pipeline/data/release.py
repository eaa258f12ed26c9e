"""Releasing rows from quarantine."""

from regrow.pipeline.ingest.validation import check_rows
from regrow.storage.project import Project
from regrow.storage.store.quarantine import mark_released, quarantined_batches
from regrow.tables.schema.rows import type_rows


def release_rows(project: Project, batch: int | None, *, force: bool) -> int:
    """Check the rows again under the current spec and suite, and release those that pass. `force` releases all."""
    with project.lock("ingest", "Waiting for an ingest to end"):
        errors: dict[int, str | None] = {}
        for row_ids, raw, labels_only in quarantined_batches(project, batch):
            bad_rows: dict[int, str] = {}
            if not force:
                rows = type_rows(raw, project.schema, labels_only=labels_only)
                bad_rows = check_rows(project, rows, raw.source, partial=True, lenient=True).bad_rows
            errors |= {row_id: bad_rows.get(index) for index, row_id in enumerate(row_ids.tolist())}
        # No change of the rules fixes a ragged line, because its cells may be in the wrong columns.
        return mark_released(project, errors, include_ragged=force)
