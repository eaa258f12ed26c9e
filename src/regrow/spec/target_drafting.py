"""Telling the task, the classes and the positive class from a first table's target."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError, SpecError
from regrow.spec.choices import Choices
from regrow.tables.kinds import ColumnType, Task
from regrow.tables.options import ReadOptions
from regrow.tables.preparing import parse_table
from regrow.tables.raw import RawTable
from regrow.tables.schema import Expression, Label, Target
from regrow.tables.target import is_missing_label, label_key, label_values, truth_of

MAX_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 30
_GLANCE = 10_000


@dataclass(frozen=True)
class DraftTarget:
    task: Task
    classes: tuple[Label, ...] = ()
    positive: Label | None = None
    notes: tuple[str, ...] = ()


def draft_target(
    raw: RawTable,
    name: str,
    expression: Expression | None,
    types: Mapping[str, ColumnType],
    choices: Choices,
    options: ReadOptions,
) -> DraftTarget:
    kind = expression.kind if expression else types[name]
    reads: dict[str, ColumnType] = (
        {column: types[column] for column in expression.reads}
        if expression
        else {name: "number" if kind == "number" else "category"}
    )
    parsed = parse_table(raw, reads, options).table
    values = label_values(
        Target(name, "regression", (), expression), parsed.filter(raw.sound_rows()) if raw.broken else parsed
    )
    values = values.drop_null()
    counted = pc.value_counts(values[:_GLANCE])
    if len(counted) <= MAX_CLASSES or kind != "number" or choices.task in ("binary", "multiclass"):
        counted = pc.value_counts(values)  # Otherwise it is a quantity, with perhaps millions of values.
    where = f"{raw.source}: the target {name!r}"
    if len(counted) < 2:
        found = f"has only one value, {counted[0][0].as_py()!r}" if len(counted) else "is empty in every row"
        raise DataError(f"{where} {found}, so there is nothing to learn. Add rows with other outcomes.")

    task = choices.task
    if task in ("regression", "ranking") and kind not in ("number", "boolean"):
        raise DataError(
            f"{where} holds {counted[0][0].as_py()!r:.60}, but {task} needs numbers. Leave out --task."
        )
    if task is None and kind == "number" and not _are_numbered_classes(counted):
        task = "regression"
    if task in ("regression", "ranking"):
        if choices.positive is not None:
            raise SpecError(f"--positive is for two classes, but {name!r} is a {task} target.")
        return DraftTarget(task)
    if len(counted) > MAX_CLASSES or (task is None and kind in ("text", "datetime")):
        raise DataError(
            f"{where} has {len(counted):,} different values, such as {counted[0][0].as_py()!r:.60}: too many to be "
            f"classes (the limit is {MAX_CLASSES:,}, with several rows each). Check the column's name."
        )

    counts = _class_counts(counted, None if expression else raw.cells[name])
    classes = tuple(sorted(counts, key=lambda label: label_key(label) if isinstance(label, str) else label))
    if len(classes) < 2:
        raise DataError(
            f"{where} has only one class, so there is nothing to learn. Add rows with other outcomes."
        )
    if len(classes) == 2:
        return DraftTarget("binary", classes, _positive(counts, choices.positive, name))
    if task == "binary" or choices.positive is not None:
        raise DataError(
            f"{where} has {len(classes)} classes, not two: {list(classes[:6])!r}. Leave out --task and --positive, "
            f'or give the target as an expression, such as "{name} = {classes[-1]!r}".'
        )
    guessed = task is None and kind == "number"
    note = f"{name!r} is taken as {len(classes)} classes. If it is a quantity, start again with --task regression."
    return DraftTarget("multiclass", classes, notes=(note,) * guessed)


def _are_numbered_classes(counted: pa.StructArray) -> bool:
    """Two values; a handful of whole numbers; or a run from 0 or 1 without the thin tail that counts have."""
    values, counts = (part.to_numpy() for part in counted.flatten())
    if len(values) == 2:
        return True
    if len(values) > _MOST_NUMBERED_CLASSES or (values % 1).any() or counts.mean() < 5:
        return False
    is_run = values.min() in (0, 1) and values.max() - values.min() == len(values) - 1
    return len(values) <= 4 or (is_run and counts.min() >= counts.mean() / (10 if len(values) <= 10 else 2))


def _class_counts(counted: pa.StructArray, cells: pa.ChunkedArray | None) -> dict[Label, int]:
    """Each class under its commonest spelling, in the type that the source gave it."""
    spelling: dict[str, Label] = {}
    counts: Counter[str] = Counter()
    for value, count in sorted(
        zip(*(part.to_pylist() for part in counted.flatten()), strict=True), key=lambda pair: -pair[1]
    ):
        if not is_missing_label(key := label_key(value)):
            spelling.setdefault(key, int(value) if isinstance(value, float) and value.is_integer() else value)
            counts[key] += count
    if cells is not None and spelling.keys() == {"true", "false"}:  # parsing has put them in lower case
        written = [cell for cell in pc.unique(cells).to_pylist() if cell is not None]
        spelling |= {
            key: cell.strip() if isinstance(cell, str) else cell
            for cell in written
            if (key := label_key(cell)) in spelling
        }
    return {spelling[key]: count for key, count in counts.items()}


def _positive(counts: dict[Label, int], chosen: Label | None, name: str) -> Label:
    by_key = {label_key(label): label for label in counts}
    if chosen is not None:
        if label_key(chosen) not in by_key:
            raise SpecError(f"--positive is {chosen!r}, but the labels of {name!r} are {list(counts)!r}.")
        return by_key[label_key(chosen)]
    # The letters T and Y may be anything, unless their partner is beside them.
    sure = None not in map(truth_of, by_key)
    yes = [label for key, label in by_key.items() if truth_of(key) and (sure or key not in ("t", "y"))]
    return yes[0] if len(yes) == 1 else min(counts, key=lambda label: (counts[label], str(label)))
