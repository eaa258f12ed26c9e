"""The results of training, as tables: trials, importances and out-of-fold predictions."""

from functools import partial

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.errors import RegrowError
from regrow.score.bundle import Bundle
from regrow.score.model import Model
from regrow.score.outputs import prediction_columns
from regrow.sql import free_name
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.trial_log import running_trials
from regrow.storage.registry.versions import open_version
from regrow.storage.store.database import ROW_BITS, opened
from regrow.storage.store.raw_rows import batch_cells
from regrow.tables.raw import with_conventions_of
from regrow.tables.schema.preparing import parse_table


def trials(project: Project, version: str | None) -> pa.Table:
    """In the order they ran, with a column for each hyperparameter."""
    found = (version is None and running_trials(project)) or _trained(project, version).trials
    fields = ("state", "loss", "rounds", "seconds", "rows", "nodes", "origin")
    columns = {name: pa.array([getattr(trial, name) for trial in found]) for name in fields}
    for name in dict.fromkeys(name for trial in found for name in trial.params):
        values = [trial.params.get(name) for trial in found]
        kinds = {type(value) for value in values if value is not None}
        is_plain = kinds <= {int, float} or kinds in ({str}, {bool})
        columns[name] = pa.array(
            values if is_plain else [None if value is None else str(value) for value in values]
        )
    return pa.table({"trial": np.arange(1, len(found) + 1), **columns})


def importances(project: Project, version: str | None) -> pa.Table:
    evaluation = _trained(project, version).evaluation
    assert evaluation
    return pa.Table.from_pylist(list(map(structs.asdict, evaluation.learning.importances)))


def out_of_fold(project: Project, version: str | None) -> pa.Table:
    """Keys come from the store, so a forgotten row is left out."""
    bundle = _trained(project, version)
    model, (row_ids, target, predictions, folds) = Model.from_bundle(bundle), bundle.out_of_fold
    schema, parts, stored = model.schema, [], [np.empty(0, np.int64)]
    types = {name: "text" if name != schema.time else schema.types[name] for name in schema.identity}
    with opened(project, read_only=True) as database:
        for batch in np.unique(row_ids >> ROW_BITS).tolist():
            ids, raw = batch_cells(database, batch, row_ids)
            parts.append(
                parse_table(
                    with_conventions_of(raw, schema.all_types()), types, schema.read, schema.target
                ).table
            )
            stored.append(ids)
    ids, order = np.concatenate(stored), np.argsort(row_ids)
    rows = order[np.searchsorted(row_ids, ids, sorter=order)]
    identities = pa.concat_tables(parts)
    labels = model.classes[target[rows].astype(int)] if len(model.classes) else target[rows]
    own = partial(free_name, taken=[*types, schema.target.name])
    predicted = prediction_columns(model, predictions[rows], as_text=False)
    return pa.table(
        {
            own("_batch"): ids >> ROW_BITS,
            own("_row"): (ids & 2**ROW_BITS - 1) + 1,
            **{name: identities[name] for name in types},
            own("_fold"): folds[rows],
            schema.target.name: labels,
            **{own(name): column for name, column in predicted.items()},
        }
    )


def _trained(project: Project, version: str | None) -> Bundle:
    """By default the latest version, promoted or not."""
    last = read_registry(project).last_trained
    bundle = open_version(project, version or (last.version if last else None))
    if bundle.evaluation is None:
        raise RegrowError(f"{bundle.version} was adopted, so regrow did not train it. Name another version.")
    return bundle
