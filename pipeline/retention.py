"""Removing old versions and prediction logs. The stored rows are never removed."""

import logging
import time
from contextlib import suppress

from regrow.figures import count
from regrow.pipeline.versions.decisions import prune
from regrow.storage.prediction_log import logged_at, logged_files
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.tables.options import seconds

log = logging.getLogger(__name__)

_DAY = 86_400


def apply_retention(project: Project) -> None:
    keep = project.spec.retention.versions
    has_more = len(read_registry(project).kept_versions) > keep
    if has_more and (versions := prune(project, keep, f"[retention] keeps {keep}", "retention")):
        log.info("Pruned %s, as [retention] asks", ", ".join(versions))
    if logs := _remove_old_logs(project):
        log.info("Removed %s, as [retention] asks", count(logs, "old prediction log"))


def _remove_old_logs(project: Project) -> int:
    """A log's age counts from the day its labels are due, because live accuracy needs both."""
    spec = project.spec
    delay = sum(
        seconds(length, "the gap")
        for length in (spec.label_delay, spec.horizon, spec.within)
        if isinstance(length, str)
    )
    oldest = time.time() - spec.retention.prediction_days * _DAY - delay
    old = [path for path in logged_files(project) if logged_at(path).timestamp() < oldest]
    for path in old:
        path.unlink(missing_ok=True)
    for path in project.predictions.glob(".*"):  # half written by a run that was killed
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _DAY:
                path.unlink()
    return len(old)
