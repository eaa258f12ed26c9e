"""Removing old versions and prediction logs. The stored rows are never removed."""

import time
from contextlib import suppress

from msgspec import Struct

from regrow.pipeline.versions.decisions import prune
from regrow.spec.resolving import time_span
from regrow.storage.prediction_log import logged_at, logged_files
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry

_DAY = 86_400


class Removed(Struct, frozen=True):
    versions: list[str]
    logs: int


def apply_retention(project: Project) -> Removed:
    keep = project.spec.retention.versions
    kept = len(read_registry(project).kept_versions)
    versions = prune(project, keep, f"[retention] keeps {keep}", "retention") if kept > keep else []
    return Removed(versions, _remove_old_logs(project))


def _remove_old_logs(project: Project) -> int:
    """A log's age counts from the day its labels are due, because live accuracy needs both."""
    spec = project.spec
    delay = time_span(spec, "label_delay") if isinstance(spec.label_delay, str) else 0
    oldest = time.time() - spec.retention.prediction_days * _DAY - (delay or 0)
    old = [path for path in logged_files(project) if logged_at(path).timestamp() < oldest]
    for path in old:
        path.unlink(missing_ok=True)
    for path in project.predictions.glob(".*"):  # half written by a run that was killed
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _DAY:
                path.unlink()
    return len(old)
