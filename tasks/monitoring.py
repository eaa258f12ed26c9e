"""Tasks that watch a live model."""

import logging

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment

from regrow.clock import show_span
from regrow.errors import SpecError
from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.monitor.findings import Findings, LiveAccuracy, RowsDrift
from regrow.pipeline.monitor.champion import monitor
from regrow.storage.project import Project
from regrow.tasks.artifacts import publish, score_table, table, text
from regrow.tasks.base import step
from regrow.tasks.notices import notify

log = logging.getLogger(__name__)


@step("check drift, accuracy and age")
def look(project: Project) -> Findings:
    found = monitor(project)
    for alert in found.alerts:
        log.warning("%s", alert)
    for alert in found.new_alerts:
        notify(project, "alert", alert, version=found.version)
    ages = {"The champion": found.model_age, "The newest batch": found.data_age}
    publish(
        project,
        "monitoring",
        f"### {found.version}: {count(len(found.alerts), 'alert') if found.alerts else 'no alerts'}",
        *map(text, found.alerts),
        " ".join(f"{what} is {show_span(age.seconds)} old." for what, age in ages.items() if age),
        _accuracy(found.live) if found.live else "",
        table(segments[0], segments[1:]) if (segments := found.segment_table()) else "",
        *map(_drift, found.drift),
        *map(text, found.notes),
    )
    return found


@step("ask for a retrain")
def ask_for_retrain() -> None:
    """Through the retrain deployment that has this one's name, so that it queues like any other retrain."""
    with get_client(sync_client=True) as client:
        try:
            retrain = client.read_deployment_by_name(f"retrain/{deployment.name}")
        except ObjectNotFound:
            raise SpecError(
                f"retrain_on_drift needs a deployment of the retrain flow named {deployment.name!r}, as this one is."
            ) from None
        client.create_flow_run_from_deployment(retrain.id, name=deployment.name, tags=["drift"])
    log.info("Asked for a retrain, because of the drift")


def _accuracy(live: LiveAccuracy) -> str:
    scores = {
        f"Live, on {count(live.rows, 'row')}": live.score,
        f"The holdout of {live.version}": live.holdout,
        "A constant guess, live": Score(live.constant),
    }
    return score_table(live.metric, scores, of="Rows")


def _drift(rows: RowsDrift) -> str:
    drifts = [drift for drift in (rows.scores, *rows.columns) if drift]
    return f"#### The latest {rows.rows:,} {rows.source} rows\n\n" + table(
        ["Column", "Distance", "Drift"],
        [(d.column, d.distance, d.sentence if d.drifted else "") for d in drifts],
    )
