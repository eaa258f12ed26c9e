"""Monitoring a project's champion: drift, live accuracy and age, and the alerts that follow."""

from contextlib import suppress

from regrow.clock import show_span
from regrow.errors import SpecError, did_you_mean
from regrow.figures import count, figure
from regrow.monitor.drift import DriftCheck, Sample
from regrow.monitor.findings import (
    Age,
    Findings,
    LiveAccuracy,
    RowsDrift,
    SegmentComparison,
    Source,
    data_age,
    model_age,
)
from regrow.pipeline.monitor.live_scores import last_batch_known, live_accuracy, mature_labels
from regrow.pipeline.monitor.recent_rows import StoredRows, scored_rows
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.score.model import Model
from regrow.storage.event_tables import event_stores
from regrow.storage.history_cache import HistoryCache
from regrow.storage.prediction_log import logged_files
from regrow.storage.project import Project
from regrow.storage.records import set_alert
from regrow.storage.registry.state import RegistryState, read_registry
from regrow.storage.store.batches import list_batches
from regrow.storage.store.current_rows import define_current
from regrow.storage.store.database import ROW_BITS
from regrow.storage.store.typed_rows import opened_typed
from regrow.tables.names import match_columns
from regrow.tables.schema.schema import Schema

_NAMED_DRIFTS = 3
_CHECK_FILES = "Retrain, and check that the files that you score are prepared like the training files."


def monitor(project: Project) -> Findings:
    """Run the checks, and raise or clear the alerts that `status` shows. Nothing else is changed."""
    schema, settings, registry = project.schema, project.spec.monitor, read_registry(project)
    entry = registry.entry()
    champion, ignored = Bundle(project.versions / entry.version), _ignored(schema, settings.ignore)
    joinable = bool(schema.key and logged_files(project))
    with opened_typed(project) as database:
        define_current(database, schema)
        # Several queries read this view, and computing it takes most of the time that the store is locked.
        database.run("CREATE TEMP TABLE current_once AS FROM current")
        database.run("CREATE OR REPLACE TEMP VIEW current AS FROM current_once")
        arrivals = dict(database.run("SELECT batch, stored_at FROM batches WHERE rows > 0 AND NOT retracted"))
        last_batch = last_batch_known(entry, champion, arrivals)
        stored = StoredRows(database, project, champion, last_batch)
        labels = mature_labels(database, project) if joinable else None
        labelled = "coalesce(label_row, row_id)" if project.spec.unlabelled else "label_row"
        new_labels = database.value(
            f"SELECT count(*) FROM current WHERE {labelled} >> {ROW_BITS} > {last_batch}"
        )

    drift = _drift(project, champion, stored, ignored)
    live = None if labels is None else live_accuracy(project, registry, labels, arrivals)
    data = data_age(list(arrivals.values()), settings)
    model = model_age(entry.created, settings, replaceable=bool(new_labels) and not registry.pinned)
    alerts = {  # by the topics under which they are stored
        "drift in ingested rows": _drift_alert(drift.get("ingested"), entry.version),
        "drift in scored rows": _drift_alert(drift.get("scored"), entry.version),
        "live accuracy": _accuracy_alert(live),
        "stale data": _age_alert(
            data, "No rows have been stored for {}. Check the sources and the schedule."
        ),
        "stale events": _events_alert(project),
        "stale model": _age_alert(model, f"The champion {entry.version} is {{}} old. Run `regrow train`."),
    }
    new = [alert for topic, alert in alerts.items() if set_alert(project, topic, alert) and alert]
    notes = []
    if "ingested" not in drift:
        notes.append(f"No rows have been ingested since {entry.version}.")
    if "scored" not in drift:
        notes.append("No recent rows have been scored with `regrow predict`.")
    if not (champion.profile or stored.has_history):
        notes.append(
            f"Drift cannot be measured: the store has no training rows of {entry.version}. Ingest some."
        )
    if not schema.key:
        notes.append("Live accuracy needs a key in regrow.toml, to join scores to their labels.")
    if joinable and not live:
        notes.append("Live accuracy is not known yet: no new row that was scored has a mature label.")
    return Findings(
        version=entry.version,
        alerts=tuple(filter(None, alerts.values())),
        new_alerts=tuple(new),
        drifted=any(rows.drifted for rows in drift.values()),
        drift=tuple(drift.values()),
        live=live,
        compared=_last_comparison(project, registry),
        data_age=data,
        model_age=model,
        notes=tuple(notes),
    )


def _last_comparison(project: Project, registry: RegistryState) -> SegmentComparison | None:
    with suppress(DamagedVersionError):
        if project.schema.segments and (entry := registry.last_trained):
            evaluation = Bundle(project.versions / entry.version).evaluation
            if evaluation and (verdict := evaluation.verdict).segments:
                return SegmentComparison(entry.version, verdict.champion, evaluation.metric, verdict.segments)
    return None


def _drift(
    project: Project, champion: Bundle, stored: StoredRows, ignored: set[str]
) -> dict[Source, RowsDrift]:
    model = Model.from_bundle(champion, history=HistoryCache(project, champion))
    recent: dict[Source, Sample | None] = {
        "ingested": stored.ingested(model),
        "scored": scored_rows(project, model, champion.lineage.last_time),
    }
    if not any(recent.values()):
        return {}
    # Counts and levels move with time by their nature. The drift of the scores covers them.
    ignored = ignored | model.schema.history.keys()
    check = DriftCheck(
        model, stored.history(model), champion.holdout.predictions, ignored, project.spec.monitor.drift
    )
    return {source: check.compare(source, rows) for source, rows in recent.items() if rows}


def _ignored(schema: Schema, named: tuple[str, ...]) -> set[str]:
    """The features that the user named, the key and the time, and features derived from the time alone."""
    found = match_columns(named, schema.all_types())
    for name in set(named) - found.keys():
        raise SpecError(
            f"ignore in [monitor] names {name!r}, which is not a column or a feature."
            f"{did_you_mean(name, schema.all_types())} Correct it in regrow.toml."
        )
    of_time = {name for name, feature in schema.derived.items() if set(feature.reads) == {schema.time}}
    return {*found.values(), *schema.identity, *of_time}


def _drift_alert(rows: RowsDrift | None, version: str) -> str | None:
    if not rows or not rows.drifted:
        return None
    named, others = rows.drifted[:_NAMED_DRIFTS], len(rows.drifted) - _NAMED_DRIFTS
    more = f" `regrow monitor` lists {others:,} more." if others > 0 else ""
    sentences = " ".join(drift.sentence for drift in named)
    return (
        f"The latest {rows.source} rows have drifted from the training rows of {version}. {sentences}{more}"
    )


def _accuracy_alert(live: LiveAccuracy | None) -> str | None:
    if live and live.fault == "no_better_than_constant":
        return (
            f"{live.version} does no better live than a constant guess: {live.metric} {figure(live.score.value or 0)} "
            f"on {count(live.rows, 'row')}, against {figure(live.constant or 0)}. {_CHECK_FILES}"
        )
    if not (live and live.fault and live.holdout):
        return None
    return (
        f"{live.version} does worse live than on its holdout: {live.metric} {figure(live.score.value or 0)} "
        f"on {count(live.rows, 'row')}, against {figure(live.holdout.value or 0)}. {_CHECK_FILES}"
    )


def _events_alert(project: Project) -> str | None:
    for store in event_stores(project):
        arrivals = [batch.stored_at for batch in list_batches(store) if batch.rows and not batch.retracted]
        sentence = (
            f"No events of {store.name!r} have been stored for {{}}. Check their source and the schedule."
        )
        if alert := _age_alert(data_age(arrivals, project.spec.monitor), sentence):
            return alert
    return None


def _age_alert(age: Age | None, sentence: str) -> str | None:
    return sentence.format(show_span(age.seconds)) if age and age.stale else None
