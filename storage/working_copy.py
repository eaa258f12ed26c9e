"""A copy of a project's stores and side tables, for work that would otherwise change the live ones."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from regrow.storage.project import Project
from regrow.storage.scratch import scratch_path
from regrow.storage.store.database import opened


@contextmanager
def working_copy(project: Project, spec: bytes | None = None) -> Iterator[Project]:
    with scratch_path(project) as folder:
        copy = Project(folder)
        copy.make_state()
        copy.spec_path.write_bytes(spec or project.spec_text.encode())
        copy.folder = project.folder  # where the spec's relative paths start
        for store in (project, *project.stored_events()):
            with opened(store, read_only=True):
                # After a crash, the store has a log file too.
                _copy(store.state.glob(f"{store.store_path.name}*"), project, copy)
        with project.lock("side_tables"):
            _copy([project.side_counts_path, *project.side_tables.rglob("*")], project, copy)
        yield copy


def _copy(paths: Iterable[Path], project: Project, copy: Project) -> None:
    """`copytree` would hide that the disk is full."""
    for path in filter(Path.is_file, paths):
        target = copy.state / path.relative_to(project.state)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
