"""From a table's labels to the numbers that a model learns, and back."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_value
from regrow.tables.parse.labels import Spellings, loose_spelling
from regrow.tables.parse.missing import MACHINE_WORDS, means_missing
from regrow.tables.schema.schema import Label, Target

_NO_LABEL = {"na", "n/a", "#n/a", "nan", "null", "\\n", "?", "<na>"}
_AS_WRITTEN = ReadOptions(as_written=("label",))


def label_text(label: object) -> str:
    """A class as a parsed column spells it: 1, 1.0 and "1" are one label, but "Yes" and "yes" are two."""
    return str(parse_value(label, "category", _AS_WRITTEN, "label"))


def label_key(label: object) -> str:
    """A form of the label that stays the same when its spelling changes."""
    return loose_spelling(str(parse_value(label, "category")))


def class_indices(classes: Sequence[Label], labels: Iterable[object]) -> list[int | None]:
    """The index of each label's class: the one with the same spelling, or else the one that it matches."""
    spellings = Spellings([label_text(label) for label in classes])
    truths = [truth_of(label_key(label)) for label in classes]

    def index_of(text: str) -> int | None:
        if (found := spellings.find(text)) is not None or len(classes) > 2:
            return found
        # A spreadsheet or a database may respell true and false as 1 and 0, or yes and no.
        truth = truth_of(label_key(text))
        return truths.index(truth) if truth is not None and truths.count(truth) == 1 else None

    return [index_of(label_text(label)) for label in labels]


def label_values(target: Target, table: pa.Table) -> pa.ChunkedArray:
    """The target of each parsed row, in the user's terms."""
    if target.expression is None:
        return table[target.name]
    from regrow import sql
    from regrow.tables.schema.expressions import evaluate

    with sql.confine(sql.connect()) as connection:
        values = evaluate(connection, target.expression, table)
    return values.cast(pa.bool_()) if target.expression.kind == "boolean" else values


def encode_target(target: Target, table: pa.Table) -> tuple[np.ndarray, dict[int, str]]:
    """Each row's class index or value, NaN where it has none; and the rows whose label cannot be used."""
    if not target.reads:
        return np.full(len(table), np.nan), {}
    values = label_values(target, table)
    if target.classes:
        return _encode_classes(target, values)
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


def _encode_classes(target: Target, values: pa.ChunkedArray) -> tuple[np.ndarray, dict[int, str]]:
    distinct = pc.unique(values).drop_null()
    labels = distinct.to_pylist()
    positions = pc.index_in(values, distinct).fill_null(len(labels)).to_numpy()
    found = [
        index if index is not None else np.nan if _is_blank(label_text(label)) else -1
        for label, index in zip(labels, class_indices(target.classes, labels), strict=True)
    ]
    indices = np.array([*found, np.nan])[positions]
    unknown = np.flatnonzero(indices < 0)
    reasons = [
        f"{target.name!r} has the new label {label!r} (if it is real, add it to classes in regrow.toml)"
        for label in labels
    ]
    indices[unknown] = np.nan
    return indices, {int(row): reasons[positions[row]] for row in unknown}


def is_missing_label(text: str) -> bool:
    """Whether a label that is not among the classes says that the outcome is not known."""
    return text in MACHINE_WORDS or text.casefold() in _NO_LABEL


def _is_blank(text: str) -> bool:
    """A mark such as "-" can be a class, but if it is not listed as one, it is a missing label."""
    return is_missing_label(text) or (means_missing(text) and not text.isalpha())


def truth_of(key: str) -> bool | None:
    if key in {"1", "true", "yes", "y", "t"}:
        return True
    return False if key in {"0", "false", "no", "n", "f"} else None


def typed_labels(classes: Sequence[Label], as_written: bool = False) -> np.ndarray:
    """The classes as an array that compares equal to the column a user would load."""
    if not as_written and sorted(map(label_key, classes)) == ["false", "true"]:
        return np.array([label_key(label) == "true" for label in classes])
    return np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None)
