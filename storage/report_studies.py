"""`regrow report --full`: more training, on the rows that a version had."""

import logging

from regrow.errors import RegrowError
from regrow.learn.rows import require_examples
from regrow.report.studies import run_studies
from regrow.spec.resolving import time_span
from regrow.storage.project import Project
from regrow.storage.rebuilding import working_copy
from regrow.storage.records import write_record
from regrow.storage.reports import reported_version, studies_path
from regrow.storage.snapshot import take_snapshot

log = logging.getLogger(__name__)


def study_version(project: Project, version: str | None) -> None:
    """The results are kept, so that every later report of this version shows them."""
    bundle = reported_version(project, version)
    if bundle.evaluation is None:
        raise RegrowError(f"{bundle.version} was adopted, so it cannot be trained again. Leave out --full.")
    log.info("Rebuilding the rows of %s", bundle.version)
    with working_copy(project, bundle.files["regrow.toml"]) as copy:
        snapshot = take_snapshot(copy, bundle.lineage.snapshot)
    if snapshot.fingerprint != bundle.lineage.fingerprint:
        log.warning(
            "These rows differ from those that %s had; keys may have been forgotten since.", bundle.version
        )
    require_examples(
        snapshot.examples.task,
        snapshot.examples.target,
        snapshot.examples.groups,
        f"The rows of {bundle.version}",
    )
    gap = time_span(copy.spec, "label_delay") or 0
    studies = run_studies(
        snapshot.examples, bundle.card.recipe, bundle.evaluation.learning, copy.learning, copy.metric, gap
    )
    write_record(studies_path(project, bundle.version), studies)
