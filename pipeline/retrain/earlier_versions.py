"""An earlier version as it stands to today's snapshot: what it was trained on, and its predictions for a holdout."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.errors import RegrowError
from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.history.checking import fault_of
from regrow.history.names import name_of
from regrow.learn.lgbm.raw_scores import Scale
from regrow.pipeline.retyping import retyped_for
from regrow.score.bundle import Bundle
from regrow.score.documents import Metadata
from regrow.score.model import Model
from regrow.spec.loading import parse_spec
from regrow.spec.settings import Spec
from regrow.storage.project import Project
from regrow.storage.store.current_rows import positions_among
from regrow.storage.store.earlier_snapshots import is_revised, name_at, past_of
from regrow.storage.store.snapshot import Snapshot
from regrow.storage.store.typed_rows import opened_typed
from regrow.tables.schema.history_features import HistoryFeature
from regrow.tables.schema.schema import Schema
from regrow.tables.schema.target import label_key

_CELLS_AT_ONCE = 10_000_000


class EarlierVersion:
    def __init__(self, project: Project, bundle: Bundle, snapshot: Snapshot) -> None:
        self.name, self.bundle, self._project, self._snapshot = bundle.version, bundle, project, snapshot
        with opened_typed(project) as database:
            learned = positions_among(database, bundle.training_row_ids, snapshot.row_ids)
            self._saved = positions_among(database, bundle.holdout.row_ids, snapshot.row_ids)
        self._learned = len(learned)
        then, now = _class_keys(bundle.metadata.schema), _class_keys(project.schema)
        self.class_order = [then.index(key) for key in now] if then != now and set(then) == set(now) else None
        """Where it has each of today's classes, if the spec now lists them in another order."""
        threshold = bundle.metadata.preprocessing.threshold
        self.threshold = 1 - threshold if self.class_order else threshold
        self.trained_on = np.zeros(len(snapshot.row_ids), bool)
        """The snapshot's rows that it was trained on, also where they have been corrected since."""
        self.trained_on[learned[learned >= 0]] = True
        times, lineage = snapshot.dataset.times, bundle.lineage
        if lineage.adopted_from and lineage.last_time is not None and times is not None:
            self.trained_on |= times <= lineage.last_time

    @cached_property
    def saved_rows(self) -> np.ndarray:
        """The positions of its own holdout's rows, as far as they are still there and have a weight."""
        rows = np.flatnonzero(np.bincount(self._saved[self._saved >= 0]))
        return rows[self._snapshot.dataset.has_weight()[rows]]

    def stale_holdout(self, schema: Schema) -> str | None:
        """Why its own holdout can no longer be used."""
        then = self.bundle.metadata.schema
        if (then.time, then.group) != (schema.time, schema.group):
            return f"The time or group column has changed since {self.name}"
        if (then.label_delay or 0, then.horizon or 0) != (schema.label_delay or 0, schema.horizon or 0):
            return f"{self.name} was evaluated with another gap"
        if then.format == 1 and then.group and then.target.task != "ranking":
            return f"{self.name} was evaluated on groups that it may have trained on"
        if len(self.saved_rows) < len(self._saved) / 2:
            return f"Most rows that {self.name} was evaluated on are gone"
        if len(self.saved_rows) > 0.8 * len(self.trained_on):
            return f"Most rows that {self.name} learned from are gone"
        return None

    @cached_property
    def past(self) -> Past:
        """The rows that it was trained on, as they were then."""
        project, today, then = self._project, self._snapshot, self.bundle.lineage.snapshot
        if (
            then
            and self.trained_on.sum() > self._learned / 2
            and not is_revised(project, today, then, self.trained_on)
        ):
            return Past.unchanged(today.dataset, self.trained_on)
        return past_of(
            project, today, then or name_at(project, today, self.bundle.manifest.created), self.trained_on
        )

    @cached_property
    def history(self) -> dict[str, HistoryFeature]:
        """The history features that were chosen for it."""
        metadata = self.bundle.metadata
        return {
            name: each
            for name, each in _chosen_history(metadata).items()
            if name not in self._project.schema.history
        }

    @cached_property
    def dataset(self) -> Dataset:
        """Today's rows, with those features."""
        return self._snapshot.dataset.with_history(self.history)

    def predict(self, rows: np.ndarray, dataset: Dataset | None = None) -> np.ndarray:
        """What it says of these rows, by default of today's."""
        model = self._model
        dataset = self.dataset if dataset is None or dataset is self._snapshot.dataset else dataset
        columns = dataset.with_history(self.history).columns.select(model.features)
        parts = np.array_split(rows, len(rows) * columns.num_columns // _CELLS_AT_ONCE + 1)
        tables = (retyped_for(model.metadata, columns.take(part)).table for part in parts)
        return self._in_todays_order(np.concatenate([model.scorer.predict(table) for table in tables]))

    def holdout_predictions(self, rows: np.ndarray) -> np.ndarray | None:
        """For new rows, its own; for those of its holdout, the saved ones. None if it was trained on any other.

        Where a row's features have been corrected, the saved prediction moves as far as its own does.
        """
        seen = np.flatnonzero(self.trained_on[rows])
        index_in_saved = np.full(len(self.trained_on), -1)
        index_in_saved[self._saved[self._saved >= 0]] = np.flatnonzero(self._saved >= 0)
        if (index_in_saved[rows[seen]] < 0).any():
            return None
        predictions, today = self.predict(rows), self._snapshot.dataset
        if not len(seen):
            return predictions
        seen = seen[self.past.earlier_positions[rows[seen]] >= 0]
        saved = self._in_todays_order(self.bundle.holdout.predictions[index_in_saved[rows[seen]]])
        own = [name for name in self._model.features if name not in self.history]
        if (moved := self.past.differs(today, rows[seen], own)).any():
            raw, then = (
                Scale(today.task).raw,
                self.predict(self.past.earlier_positions[rows[seen[moved]]], self.past.rows),
            )
            saved[moved] = Scale(today.task).predictions(
                raw(saved[moved]) + raw(predictions[seen[moved]]) - raw(then)
            )
        predictions[seen] = saved
        return predictions

    @cached_property
    def has_recipe(self) -> bool:
        """Whether it can be trained again. An adopted model cannot, nor one that trees were added to."""
        evaluation = self.bundle.evaluation
        return evaluation is not None and not self._spec.learn.continue_training

    @property
    def has_todays_spec(self) -> bool:
        then = self.bundle.lineage.snapshot
        return then is not None and then.spec == self._snapshot.name.spec

    def recipe_predictions(self, training: np.ndarray, rows: np.ndarray, threads: int | None) -> np.ndarray:
        """What it would say of these rows if, of its own rows, it had trained only on those in `training`."""
        from regrow.learn.final.recipe import fit_recipe  # it loads LightGBM, which `serve` does without

        metadata, evaluation, today = self.bundle.metadata, self.bundle.evaluation, self.dataset
        assert evaluation
        own = training[self.trained_on[training]]
        # With next to none of its own rows, it learns from the same ones as the challenger.
        dataset = today.take(own if len(own) >= len(training) / 5 else training)
        dataset = replace(dataset, columns=retyped_for(metadata, dataset.columns).table)
        try:
            settings = structs.replace(self._spec.learn.with_functions(self._project.folder), threads=threads)
            scorer = fit_recipe(
                evaluation.learning, metadata.preprocessing, settings, self._project.metric, dataset
            )
        except RegrowError:  # its objective is gone, or does not suit the rows; then it keeps its advantage
            return self.predict(rows)
        return scorer.predict(retyped_for(metadata, today.columns.take(rows)).table, threads)

    @cached_property
    def _spec(self) -> Spec:
        return parse_spec(self.bundle.files["regrow.toml"].decode())

    def _in_todays_order(self, predictions: np.ndarray) -> np.ndarray:
        if not self.class_order:
            return predictions
        return predictions[:, self.class_order] if predictions.ndim == 2 else 1 - predictions

    @cached_property
    def _model(self) -> Model:
        return Model.from_bundle(self.bundle)


def obstacle(bundle: Bundle, now: Schema) -> str | None:
    """Why a version cannot be compared with models of today's schema."""
    then, inputs = bundle.metadata.schema, bundle.metadata.preprocessing.encoder.inputs
    targets = [(s.target.name, s.target.task, set(_class_keys(s))) for s in (then, now)]
    if targets[0] != targets[1]:
        return f"The target has changed since {bundle.version}"
    for name, feature in (chosen := _chosen_history(bundle.metadata)).items():
        is_on = now.learns_history or name in now.history
        if fault := fault_of(feature, now) if is_on else "is history, and that is now off":
            return f"{bundle.version} reads {name!r}, which {fault}"
    for name in inputs:
        if name in chosen:
            continue
        if name not in now.features:
            return f"{bundle.version} reads {name!r}, which is now gone or dropped"
        if _definition(then, name) != _definition(now, name):
            return f"{bundle.version} reads {name!r}, which is now defined differently"
    return None


def _chosen_history(metadata: Metadata) -> dict[str, HistoryFeature]:
    """A feature that the spec writes has a name of the user's own."""
    schema = metadata.schema
    read = schema.history_for(metadata.preprocessing.encoder.inputs)
    return {name: each for name, each in read.items() if name == name_of(each, schema)}


def _class_keys(schema: Schema) -> list[object]:
    return [label_key(label) for label in schema.target.classes]


def _definition(schema: Schema, name: str) -> object:
    derived = {part: schema.derived[part].sql for part in schema.closure([name]) if part in schema.derived}
    joins = [
        (side, (join := schema.sides[side]).on, join.time, join.lag, join.max_age)
        for side in schema.sides_for([name])
    ]
    return derived, joins, schema.history_for([name])
