"""Applying [retention], which every flow does."""

import logging

from regrow.figures import count
from regrow.pipeline.retention import apply_retention
from regrow.storage.project import Project
from regrow.tasks.base import step

log = logging.getLogger(__name__)


@step("tidy up")
def tidy(project: Project) -> None:
    removed = apply_retention(project)
    if removed.versions:
        log.info("Pruned %s, as [retention] asks", ", ".join(removed.versions))
    if removed.logs:
        log.info("Removed %s, as [retention] asks", count(removed.logs, "old prediction log"))
