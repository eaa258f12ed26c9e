"""From a table's labels to the numbers that a model learns, and back."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.names import fold
from regrow.tables.options import ReadOptions
from regrow.tables.parsing import parse_value
from regrow.tables.schema import Label, Target

_OPTIONS = ReadOptions()


def label_key(label: object) -> str:
    """The form under which labels are compared: 1, 1.0 and "1" are one label, as are "Yes" and "yes"."""
    return fold(str(parse_value(label, "category", _OPTIONS)))


def label_values(target: Target, table: pa.Table) -> pa.ChunkedArray:
    """The target of each parsed row, in the user's terms."""
    if target.expression is None:
        return table[target.name]
    from regrow import sql
    from regrow.tables.expressions import evaluate

    with sql.confine(sql.connect()) as connection:
        values = evaluate(connection, target.expression, table)
    return values.cast(pa.bool_()) if target.expression.kind == "boolean" else values


def encode_target(target: Target, table: pa.Table) -> tuple[np.ndarray, dict[int, str]]:
    """Each row's class index or value, NaN where it has none; and the rows whose label cannot be used."""
    values = label_values(target, table)
    if target.classes:
        return _class_indices(target, values)
    numbers = values.cast(pa.float64()).to_numpy().copy()
    unusable = np.isinf(numbers)
    wanted = "a finite number"
    if target.task == "ranking":
        unusable |= (numbers < 0) | (numbers > np.floor(numbers))
        wanted = "a whole number from 0 up"
    problems = {
        int(row): f"the target {target.name!r} is {numbers[row]:g}, not {wanted}"
        for row in np.flatnonzero(unusable)
    }
    numbers[unusable] = np.nan
    return numbers, problems


def _class_indices(target: Target, values: pa.ChunkedArray) -> tuple[np.ndarray, dict[int, str]]:
    known = {label_key(label): index for index, label in enumerate(target.classes)}
    distinct = pc.unique(values).drop_null()
    labels = distinct.to_pylist()
    positions = pc.index_in(values, distinct).fill_null(len(labels)).to_numpy()
    indices = np.array([*(_class_index(label, known) for label in labels), np.nan])[positions]
    unknown = np.flatnonzero(indices < 0)
    reasons = [
        f"{target.name!r} has the new label {label!r} (if it is real, add it to classes in regrow.toml)"
        for label in labels
    ]
    indices[unknown] = np.nan
    return indices, {int(row): reasons[positions[row]] for row in unknown}


def _class_index(label: object, known: dict[str, int]) -> float:
    key = label_key(label)
    if key in known:
        return known[key]
    if is_missing_label(key):
        return np.nan
    # A spreadsheet or a database may respell true and false as 1 and 0, or yes and no.
    truth = truth_of(key)
    same = [index for other, index in known.items() if truth is not None and truth_of(other) == truth]
    return same[0] if len(known) == 2 and len(same) == 1 else -1


def is_missing_label(key: str) -> bool:
    return key in {"", "na", "n/a", "#n/a", "nan", "null", "\\n", "?", "<na>"}


def truth_of(key: str) -> bool | None:
    if key in {"1", "true", "yes", "y", "t"}:
        return True
    return False if key in {"0", "false", "no", "n", "f"} else None


def typed_labels(classes: Sequence[Label]) -> np.ndarray:
    """The classes as an array that compares equal to the column a user would load."""
    if {label_key(label) for label in classes} == {"true", "false"}:
        return np.array([label_key(label) == "true" for label in classes])
    return np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None)
