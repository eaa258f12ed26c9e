"""Live accuracy: logged scores, joined to the labels that arrived for them."""

import glob
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from itertools import takewhile

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from regrow import sql
from regrow.datasets.dataset import Dataset
from regrow.datasets.entities import group_codes
from regrow.evaluate.bootstrap import compare, score_with_interval
from regrow.evaluate.constant import best_constant
from regrow.evaluate.segments import segment_scores
from regrow.monitor.findings import LiveAccuracy, find_fault
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.storage.prediction_log import (
    DamagedLogError,
    logged_at,
    logged_files,
    logged_question,
    logged_version,
    question_of,
)
from regrow.storage.project import Project
from regrow.storage.registry.state import Entry, RegistryState
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.snapshot import label_cutoff, mature_label
from regrow.storage.store.typed_rows import feature_column
from regrow.tables.arrays import is_among
from regrow.tables.schema.schema import Schema

_MOST_LABELS, _FEWEST_EARLIER = 2_000_000, 20
_ENOUGH_ROWS, _MOST_ROWS = 2000, 200_000


def mature_labels(database: Database, project: Project) -> pa.Table:
    """The latest mature labels, each with the batch in which its row was first labelled."""
    schema, stored = project.schema, feature_column(project.schema)
    cutoff, label = label_cutoff(database, project), mature_label(project)
    segments = "".join(f", {stored[name]} AS segment_{index}" for index, name in enumerate(schema.segments))
    return database.table(f"""
        WITH firsts AS (
            SELECT key_id, time, remainder, min(row_id) AS id FROM features
            WHERE label IS NOT NULL AND key_id IN (SELECT key_id FROM current WHERE label_row <> first_row)
            GROUP BY ALL
        ), latest AS (
            SELECT * REPLACE ({label} AS label, coalesce(label_row, row_id) AS label_row) FROM current
            WHERE {label} IS NOT NULL {"" if cutoff is None else f"AND time <= {cutoff!r}::DOUBLE"}
            ORDER BY coalesce(label_row, row_id) DESC LIMIT {_MOST_LABELS}
        )
        SELECT c.row_id, c.key_id, c.time, c.remainder, c.label, batch, epoch(stored_at) AS labelled_at,
            c.key_id NOT IN (SELECT key_id FROM current GROUP BY 1 HAVING count(*) > 1) AS alone,
            {stored[schema.group] if schema.group else "NULL"} AS grouping,
            {f"coalesce({stored[schema.weight]}, 0)" if schema.weight else "1"}::DOUBLE AS weight{segments}
        FROM latest c JOIN features USING (row_id)
        LEFT JOIN firsts timed ON timed.key_id = c.key_id AND timed.time = c.time AND timed.remainder = c.remainder
        LEFT JOIN (FROM firsts WHERE time IS NULL) untimed ON untimed.key_id = c.key_id
        JOIN batches ON batch = least(label_row, timed.id, untimed.id) >> {ROW_BITS}
    """)


def last_batch_known(entry: Entry, bundle: Bundle | None, arrivals: Mapping[int, datetime]) -> int:
    """The last batch that a version can have trained on."""
    if bundle and bundle.lineage.snapshot:
        return max(bundle.lineage.snapshot.batches, default=0)
    return max((batch for batch, stored in arrivals.items() if stored <= entry.created), default=0)


def live_accuracy(
    project: Project, registry: RegistryState, labels: pa.Table, arrivals: Mapping[int, datetime]
) -> LiveAccuracy | None:
    """The live accuracy of the champion and the champions before it, back to the anchor.

    With nightly retrains, a version is replaced long before its labels come. Versions before the anchor have
    been beaten, so their scores are shown only if there are no others, and raise no alert.
    """
    champions = [
        decision.version for decision in registry.decisions if decision.action in ("promoted", "adopted")
    ]
    rolled_back = {decision.version for decision in registry.decisions if decision.action == "rolled back"}
    since_anchor = takewhile(lambda version: version != registry.anchor, reversed(champions))
    unbeaten = set(since_anchor) - rolled_back | {str(registry.anchor), str(registry.champion)}
    for versions, can_alert in ((unbeaten, True), (set(champions) - unbeaten, False)):
        runs = _runs(project, registry, versions, arrivals)
        if len(runs) and len(rows := _latest_matches(runs, labels, project.schema)):
            return _measure(project, registry, rows, labels, can_alert=can_alert)
    return None


def _runs(
    project: Project, registry: RegistryState, versions: set[str], arrivals: Mapping[int, datetime]
) -> pa.Table:
    """These versions' log files, each with the last batch and time that its version trained on."""
    question, limits = question_of(project.schema), {}
    files = [
        path
        for path in logged_files(project)
        if logged_version(path) in versions and logged_question(path) == question
    ]
    entries = {entry.version: entry for entry in registry.versions}
    for version in set(map(logged_version, files)):
        entry, bundle = entries[version], None
        with suppress(DamagedVersionError):  # a damaged or pruned version still has its registry entry
            bundle = Bundle(project.versions / version)
        last_time = bundle.lineage.last_time if bundle else None
        by_time_alone = entry.decision == "adopted" and last_time is not None
        limits[version] = {
            "last_batch": math.inf if by_time_alone else float(last_batch_known(entry, bundle, arrivals)),
            "last_time": math.inf if last_time is None else last_time,
        }
    runs = {path.name.partition(".")[0]: index for index, path in enumerate(files)}  # a run has two files
    return pa.Table.from_pylist(
        [
            {
                "filename": str(path),
                "run": runs[path.name.partition(".")[0]],
                "scored_at": logged_at(path).timestamp(),
            }
            | limits[logged_version(path)]
            for path in files
        ]
    )


def _latest_matches(runs: pa.Table, labels: pa.Table, schema: Schema) -> pa.Table:
    """One score for each row: the last before its label came, or else the first after."""
    same_instant = "s.time = l.time AND coalesce(s.remainder, 0) = l.remainder"
    same_time = f"AND ({same_instant} OR s.time IS NULL AND alone)" if schema.time else ""
    segments = "".join(f", segment_{index}" for index in range(len(schema.segments)))
    with sql.connect() as connection:
        connection.register("runs", runs)
        connection.register("labels", labels)
        # The names are patterns to DuckDB, and a project's path may contain brackets or stars.
        patterns = [glob.escape(name) for name in runs["filename"].to_pylist()]
        query = f"""
            WITH matches AS (
                SELECT row_id, label, l.time, grouping, weight, run, version, scores, threshold{segments}
                FROM (
                    FROM read_parquet($files, filename = true, union_by_name = true, hive_partitioning = false)
                    UNION ALL BY NAME SELECT 0 AS remainder WHERE false  -- logs of format 1 have none
                ) s
                JOIN runs USING (filename) JOIN labels l ON l.key_id = md5_number_lower(s.key) {same_time}
                WHERE batch > last_batch OR l.time > last_time
                QUALIFY row_number() OVER (
                    PARTITION BY row_id ORDER BY CASE WHEN scored_at <= labelled_at THEN -run - 1 ELSE run END
                ) = 1
            )
            FROM matches WHERE run >= (SELECT min(run) FROM (FROM matches ORDER BY run DESC LIMIT {_ENOUGH_ROWS}))
            ORDER BY hash({"grouping" if schema.target.task == "ranking" else "row_id"}), row_id LIMIT {_MOST_ROWS}
        """
        try:
            return connection.sql(query, params={"files": patterns}).to_arrow_table()
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            raise DamagedLogError(sql.first_line(error)) from None


def _measure(
    project: Project, registry: RegistryState, rows: pa.Table, labels: pa.Table, *, can_alert: bool
) -> LiveAccuracy:
    schema, metric = project.schema, project.metric
    dataset = Dataset(
        schema.target.task,
        rows.select([]),
        rows["label"].to_numpy(),
        len(schema.target.classes),
        rows["time"].to_numpy() if schema.time else None,
        group_codes(rows["grouping"]) if schema.group else None,
        rows["weight"].to_numpy(),
        segments=pa.table({name: rows[f"segment_{index}"] for index, name in enumerate(schema.segments)})
        or None,
    )
    predictions = pc.list_flatten(rows["scores"]).to_numpy()
    if schema.target.task == "multiclass":
        predictions = predictions.reshape(len(rows), -1)
    predictions = metric.thresholded(predictions, rows["threshold"].to_numpy())
    constant = best_constant(metric, _earlier_labels(dataset, rows, labels))
    constants = np.full((len(rows), *np.shape(constant)), constant)
    (versus,) = compare(metric, dataset, predictions, [("constant", constants)])
    counts = Counter(rows["version"].to_pylist())
    entries = [entry for entry in registry.versions if entry.version in counts]
    main = max(reversed(entries), key=lambda entry: counts[entry.version])
    is_alike = main.metric == metric.name
    live = LiveAccuracy(
        version=main.version,
        versions=tuple(entry.version for entry in entries),
        metric=metric.name,
        rows=len(rows),
        score=score_with_interval(metric, dataset, predictions),
        holdout=main.score if is_alike else None,
        outlook=main.outlook if is_alike else None,
        constant=versus.reference_score,
        lead=versus.gain,
        segments=segment_scores(metric, dataset, predictions),
    )
    tolerance, constant_then = project.spec.monitor.tolerance, main.constant_score if is_alike else None
    fault = find_fault(metric, dataset, predictions, live, constant_then, tolerance) if can_alert else None
    return structs.replace(live, worse=fault is not None, fault=fault)


def _earlier_labels(scored: Dataset, rows: pa.Table, labels: pa.Table) -> Dataset:
    """What a constant guess could have known: the labels from before these rows or, without any, their own."""
    is_earlier = ~is_among(labels["row_id"].to_numpy(), rows["row_id"].to_numpy())
    if scored.times is not None:
        is_earlier &= labels["time"].to_numpy() <= scored.times.min()
    target, weights = (labels[name].to_numpy()[is_earlier] for name in ("label", "weight"))
    if np.count_nonzero(weights) < _FEWEST_EARLIER:
        return scored
    return Dataset(scored.task, pa.table({"label": target}), target, scored.classes, weights=weights)
