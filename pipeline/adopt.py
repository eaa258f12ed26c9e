"""Making a model from elsewhere the champion."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from regrow.clock import now
from regrow.datasets.dataset import Dataset
from regrow.errors import DataError
from regrow.evaluate.metrics import get_metric
from regrow.pipeline.moments import is_dated, read_moment
from regrow.pipeline.retrain.history import with_paces
from regrow.pipeline.retyping import retyped_for
from regrow.sampling import sample_rows
from regrow.score.adoption import metadata_for
from regrow.score.documents import Lineage, Metadata
from regrow.score.parity import disagreement
from regrow.score.scorer import Scorer
from regrow.score.text import text_of
from regrow.storage.project import Project
from regrow.storage.registry.state import Decision, Entry, editing_registry
from regrow.storage.registry.versions import add_version
from regrow.storage.store.snapshot import take_snapshot
from regrow.tables.schema.schema import Schema

_CHECKED_ROWS = 5000


def adopt_model(project: Project, file: Path, trained_until: str, reason: str) -> Decision:
    """Rows up to `trained_until` count as its training rows. With no time column, all stored rows do."""
    schema, text = project.schema, text_of(file)
    last_time = _last_time(trained_until, schema)
    snapshot = take_snapshot(project)
    if not len(snapshot.dataset):
        raise DataError("The store has no labelled rows to try the model on. Run `regrow ingest FILE` first.")
    sample = snapshot.dataset.take(sample_rows(len(snapshot.dataset), _CHECKED_ROWS))
    metadata = metadata_for(text, schema, sample.widened().columns)
    scorer = Scorer(text, metadata.preprocessing)
    inputs = _inputs(metadata, sample)
    _check_class_order(schema, sample, scorer.predict(inputs))
    agrees = disagreement(scorer.forest, text, metadata.preprocessing.encoder.encode(inputs)) is None
    trained_on = snapshot.row_ids[:0] if schema.time else snapshot.row_ids  # or last_time says it
    files = {
        "model.txt": text,
        "model.json": Metadata(
            with_paces(metadata.schema, snapshot.dataset, scorer.preprocessing.encoder.inputs),
            metadata.preprocessing,
            agrees,
        ),
        "lineage.json": Lineage(adopted_from=file.name, last_time=last_time if schema.time else None),
        "rows.parquet": pa.table({"row_id": np.sort(trained_on)}),
        "regrow.toml": project.spec_text,
    }
    with editing_registry(project) as registry:
        version = add_version(project, registry, files)
        registry.make_champion(version, outright=True)
        reason = reason or f"From {file.name}, trained until {trained_until}."
        registry.versions.append(Entry(version, now(), "adopted", reason))
        return registry.log("adopted", version, reason, "hand")


def _last_time(text: str, schema: Schema) -> float:
    """A date with no time of day stands for the whole of that day."""
    whole_day = is_dated(schema) and not re.search(r"\d:\d", text)
    return read_moment(text, "--trained-until", schema) + (86_400 - 1e-3 if whole_day else 0)


def _inputs(metadata: Metadata, dataset: Dataset) -> pa.Table:
    parsed = retyped_for(metadata, dataset.columns)
    for name, rows in parsed.unreadable.items():
        raise DataError(
            f"The model reads {name!r} as a number, but it holds {parsed.cell(name, rows[0])!r:.60}. If it was "
            "encoded before training, give that encoding under [features] in regrow.toml, by the model's name for it."
        )
    return parsed.table


def _check_class_order(schema: Schema, dataset: Dataset, predictions: np.ndarray) -> None:
    """A model file does not name its classes, so only its predictions show that their order is wrong."""
    classes = schema.target.classes
    if dataset.task == "binary" and get_metric("auc", "binary")(dataset.target, predictions) < 0.4:
        raise DataError(
            f"The model gives high scores to {classes[0]!r}, but the positive class here is {classes[1]!r}. "
            "Change positive in regrow.toml."
        )
    if dataset.task == "multiclass":
        labels = dataset.target.astype(int)
        common = np.flatnonzero(np.bincount(labels) >= 30)
        for label in common:
            lift = predictions[labels == label].mean(axis=0) / predictions.mean(axis=0)
            if lift[label] < 1 and lift.max() > 1.5:
                raise DataError(
                    f"Rows of the class {classes[label]!r} get the model's output {lift.argmax()}, not {label}. "
                    "List classes in regrow.toml in the order of its outputs."
                )
