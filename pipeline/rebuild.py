"""Rebuilding the snapshot that a version was trained on, on a copy of the project."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
from msgspec import structs

from regrow.errors import RegrowError
from regrow.score.bundle import Bundle
from regrow.storage.project import Project
from regrow.storage.registry.versions import open_version
from regrow.storage.store.snapshot import Snapshot, take_snapshot
from regrow.storage.working_copy import working_copy
from regrow.tables.parse.columns import is_as_written
from regrow.tables.schema.target import typed_labels

log = logging.getLogger(__name__)


def rebuild_snapshot(project: Project, version: str | None) -> pa.Table:
    """The features and target of the rows that the version could train on."""
    bundle = open_version(project, version)
    if bundle.lineage.snapshot is None:
        raise RegrowError(f"{bundle.version} was adopted, so its rows are not known. Name another version.")
    with as_trained(project, bundle) as (then, snapshot):
        target = then.schema.target
    labels = snapshot.dataset.target
    if target.classes:
        classes = typed_labels(target.classes, is_as_written(target.name, then.schema.read))
        labels = classes[labels.astype(int)]
    return snapshot.dataset.widened().columns.append_column(target.name, pa.array(labels))


@contextmanager
def as_trained(project: Project, bundle: Bundle) -> Iterator[tuple[Project, Snapshot]]:
    """A copy of the project under a trained version's spec, and the snapshot that the version had."""
    with working_copy(project, bundle.files["regrow.toml"]) as copy:
        copy.schema = structs.replace(copy.schema, format=bundle.metadata.schema.format)
        snapshot = take_snapshot(copy, bundle.lineage.snapshot)
        if snapshot.fingerprint != bundle.lineage.fingerprint:
            log.warning(
                "These rows differ from those that %s had. Keys may have been forgotten, or regrow upgraded.",
                bundle.version,
            )
        metadata = bundle.metadata
        dataset = snapshot.dataset.with_history(
            metadata.schema.history_for(metadata.preprocessing.encoder.inputs)
        )
        yield copy, replace(snapshot, dataset=dataset)
