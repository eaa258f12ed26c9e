"""Rebuilding the snapshot that a version was trained on, on a copy of the project."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from msgspec import structs

from regrow.errors import RegrowError
from regrow.score.bundle import Bundle
from regrow.storage.project import Project
from regrow.storage.registry.versions import open_version
from regrow.storage.scratch import scratch_path
from regrow.storage.store.database import opened
from regrow.storage.store.snapshot import Snapshot, take_snapshot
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
        yield copy, snapshot


@contextmanager
def working_copy(project: Project, spec: bytes | None = None) -> Iterator[Project]:
    """A copy of the store and side tables, for work that would otherwise change the live ones."""
    with scratch_path(project) as folder:
        copy = Project(folder)
        copy.make_state()
        copy.spec_path.write_bytes(spec or project.spec_text.encode())
        copy.folder = project.folder  # where the spec's relative paths start
        with opened(project, read_only=True):
            # After a crash, the store has a log file too.
            _copy(project.state.glob(f"{project.store_path.name}*"), project, copy)
        with project.lock("side_tables"):
            _copy([project.side_counts_path, *project.side_tables.rglob("*")], project, copy)
        yield copy


def _copy(paths: Iterable[Path], project: Project, copy: Project) -> None:
    """`copytree` would hide that the disk is full."""
    for path in filter(Path.is_file, paths):
        target = copy.state / path.relative_to(project.state)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
