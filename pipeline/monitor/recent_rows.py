"""The rows that are compared for drift: the latest ingested and scored rows, and the training rows."""

from datetime import timedelta

import numpy as np
import pyarrow as pa

from regrow.clock import now
from regrow.datasets.entities import group_codes
from regrow.history.checking import fault_of
from regrow.history.sources import TIME
from regrow.monitor.drift import History, Sample
from regrow.pipeline.retyping import retyped_for
from regrow.score.bundle import Bundle
from regrow.score.model import Model
from regrow.storage.prediction_log import SAMPLE, logged_at, logged_files, logged_version, read_sample
from regrow.storage.project import Project
from regrow.storage.store.database import ROW_BITS, Database
from regrow.storage.store.side_tables import SideTables
from regrow.storage.store.typed_rows import feature_column
from regrow.tables.schema.hashing import row_hashes
from regrow.tables.schema.instants import REMAINDER
from regrow.tables.schema.preparing import add_features

_ENOUGH_ROWS = 500
_MOST_ROWS, _MOST_CELLS = 100_000, 5_000_000
_MOST_LOGS = 100
_STILL_RECENT = timedelta(days=7)


class StoredRows:
    """Samples are taken while the store is open, and turned into a model's inputs once it is closed."""

    def __init__(self, database: Database, project: Project, champion: Bundle, last_batch: int) -> None:
        self._project, schema = project, project.schema
        then = champion.metadata.schema
        inputs = champion.metadata.preprocessing.encoder.inputs
        history = then.history_for(inputs)
        has_history = schema.time == then.time and not any(
            fault_of(each, schema) for each in history.values()
        )
        self._schema = schema = schema.with_history(history) if has_history else schema
        known_now = schema.all_types()
        self._features = [
            name
            for name in inputs
            if name in known_now
            and schema.derived.get(name) == then.derived.get(name)
            and (has_history or not schema.history_for([name]))
        ]
        self._names = list(
            dict.fromkeys([*schema.columns_for(self._features), *filter(None, [schema.group])])
        )
        lineage, batch = champion.lineage, f"row_id >> {ROW_BITS}"
        if lineage.adopted_from and lineage.last_time is not None:
            known = f"SELECT row_id FROM current WHERE time <= {lineage.last_time!r}::DOUBLE"
            new = f"time > {lineage.last_time!r}::DOUBLE"
        else:
            database.lend("learned", pa.table({"row_id": champion.training_row_ids}))
            known, new = "FROM learned", f"{batch} > {last_batch}"
        self._known = self._sample(database, known)
        self.has_history = bool(len(self._known))
        # The last batch, filled up with earlier new rows if it is small.
        self._new = self._sample(
            database,
            f"""WITH new AS MATERIALIZED (SELECT row_id FROM current WHERE {new})
                FROM new WHERE {batch} = (SELECT max({batch}) FROM new)
                UNION (FROM new ORDER BY {batch} DESC, hash(row_id) LIMIT {_ENOUGH_ROWS})""",
        )

    def history(self, model: Model) -> History:
        known, group = self._known, self._project.schema.group
        sample, batches = self._as_inputs(known, model), known["row_id"].to_numpy() >> ROW_BITS
        groups = group_codes(known[feature_column(self._project.schema)[group]]) if group else None
        return History(sample.inputs, sample.times, batches, groups)

    def ingested(self, model: Model) -> Sample | None:
        return self._as_inputs(self._new, model) if len(self._new) else None

    def _sample(self, database: Database, row_ids: str) -> pa.Table:
        stored = feature_column(self._project.schema)
        columns = ["row_id", "time", "remainder", *(stored[name] for name in self._names)]
        most = min(_MOST_ROWS, _MOST_CELLS // len(columns))
        return database.table(f"""
            SELECT {", ".join(columns)} FROM features
            WHERE row_id IN (FROM ({row_ids}) ORDER BY hash(row_id) LIMIT {most}) ORDER BY row_id
        """)

    def _as_inputs(self, stored: pa.Table, model: Model) -> Sample:
        schema = self._schema
        parsed = stored.drop_columns(["row_id", "time"]).rename_columns([REMAINDER, *self._names])
        if (history := model.inputs.history) and schema.history_for(self._features):
            parsed = history.added_to(parsed.append_column(TIME, stored["time"]), history.stored())[0]
        features = add_features(parsed, schema, self._features, SideTables(self._project))
        times = stored["time"].to_numpy() if schema.time else np.full(len(stored), np.nan)
        return Sample(retyped_for(model.metadata, features).table, times)


def scored_rows(project: Project, model: Model, trained_until: float | None) -> Sample | None:
    """The sample of the last scoring run, filled up from earlier runs if it is small.

    Runs of other versions count while they are recent, so that a nightly promotion hides nothing.
    """
    parts: list[Sample] = []
    taken = np.empty(0, np.uint64)
    samples = [path for path in logged_files(project) if path.name.endswith(SAMPLE)]
    for path in reversed(samples[-_MOST_LOGS:]):
        same_version = logged_version(path) == model.version
        if len(taken) >= _ENOUGH_ROWS or not (same_version or now() - logged_at(path) < _STILL_RECENT):
            continue
        if (log := read_sample(path)) is None:
            continue
        inputs = retyped_for(model.metadata, pa.Table.from_struct_array(log["inputs"])).table
        times = log["time"].to_numpy()
        if not inputs.columns or (parts and inputs.schema != parts[0].inputs.schema):
            continue
        # A row that is scored every night counts only once.
        identities = row_hashes(inputs if log["key"].null_count else log.select(["key"]))
        fresh = ~np.isin(identities, taken)
        if not same_version and trained_until is not None:
            fresh &= ~(times <= trained_until)
        rows = np.flatnonzero(fresh)[: _ENOUGH_ROWS - len(taken) if parts else None]
        if len(rows):
            parts.append(Sample(inputs.take(rows), times[rows]))
            taken = np.r_[taken, identities[rows]]
    if not parts:
        return None
    return Sample(
        pa.concat_tables(part.inputs for part in parts), np.concatenate([part.times for part in parts])
    )
