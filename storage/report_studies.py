"""`regrow report --full`: more training, on the rows that a version had."""

import logging

from regrow.errors import RegrowError
from regrow.learn.rows import require_examples
from regrow.report.studies import Study
from regrow.spec.resolving import time_span
from regrow.storage.project import Project
from regrow.storage.rebuilding import as_trained
from regrow.storage.records import write_record
from regrow.storage.reports import reported_version, studies_path

log = logging.getLogger(__name__)


def study_version(project: Project, version: str | None) -> None:
    """The results are kept, so that every later report of this version shows them."""
    bundle = reported_version(project, version)
    if bundle.evaluation is None:
        raise RegrowError(f"{bundle.version} was adopted, so it cannot be trained again. Leave out --full.")
    log.info("Rebuilding the rows of %s", bundle.version)
    with as_trained(project, bundle) as (then, snapshot):
        examples, gap = snapshot.examples, time_span(then.spec, "label_delay") or 0
        settings, metric = then.learning, then.metric
    require_examples(examples.task, examples.target, examples.groups, f"The rows of {bundle.version}")
    studies = Study(examples, bundle.card.recipe, bundle.evaluation.learning, settings, metric, gap).run()
    write_record(studies_path(project, bundle.version), studies)
