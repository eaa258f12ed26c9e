"""Inferring the task, the classes and the positive class from a first table's target."""

from collections import Counter
from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from regrow.errors import DataError, SpecError
from regrow.spec.choices import Choices
from regrow.spec.settings import Columns, Spec
from regrow.tables.kinds import ColumnType
from regrow.tables.options import ReadOptions, keeping_labels
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.labels import plain_spelling, read_label
from regrow.tables.parse.missing import MACHINE_WORDS, means_missing
from regrow.tables.parse.numbers import looks_like_number
from regrow.tables.parse.typed import declared
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import parse_table
from regrow.tables.schema.schema import Expression, Label, Target
from regrow.tables.schema.target import (
    class_indices,
    is_missing_label,
    label_key,
    label_text,
    label_values,
    truth_of,
)

MAX_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 30
_MOST_NOTES = 3
_SAMPLE = 10_000


def draft_target(
    raw: RawTable,
    name: str,
    expression: Expression | None,
    types: Mapping[str, ColumnType],
    choices: Choices,
    options: ReadOptions,
    inferred_missing: set[str],
    *,
    only_positives: bool = False,
) -> tuple[Spec, list[str]]:
    """A spec with only the target and the read settings that keep its classes apart, and notes on it.

    `inferred_missing` are the words of `options.missing` that come from the table, not from the user.
    """
    task, kind = choices.task, expression.kind if expression else types[name]
    is_quantity = task in ("regression", "ranking")
    holds_labels = kind == "category" and not expression
    if is_quantity and holds_labels and not len(parse_column(raw, name, "number", options).bad):
        kind = "number"
    field = pa.field(name, pa.null()) if expression else raw.cells.field(name)
    is_typed_text = field.type == pa.string() and declared(field) is not None
    # A word for a missing number may be a class here. NA is not: a file that has it among numbers has it everywhere.
    maybe_missing = inferred_missing - {"NA"} if holds_labels and not is_quantity else set()
    as_written = tuple(dict.fromkeys([*options.as_written, name]))
    verbatim = keeping_labels(structs.replace(options, as_written=as_written), maybe_missing)

    def values_as(wanted: ColumnType) -> pa.ChunkedArray:
        reads = {column: types[column] for column in expression.reads} if expression else {name: wanted}
        parsed = parse_table(raw, reads, verbatim).table
        rows = parsed.filter(raw.intact_rows()) if raw.broken else parsed
        return label_values(Target(name, "regression", (), expression), rows).drop_null()

    values = values_as("number" if kind == "number" else "category")
    counted = pc.value_counts(values[:_SAMPLE])
    if len(counted) <= MAX_CLASSES or kind != "number" or choices.task in ("binary", "multiclass"):
        counted = pc.value_counts(values)  # Otherwise it is a quantity, with perhaps millions of values.
    where = f"{raw.source}: the target {name!r}"
    if only_positives and len(counted) == 1:
        classes: tuple[Label, ...] = _with_negative(counted[0][0].as_py())
        return Spec(
            target=name, task="binary", classes=classes, positive=classes[1], columns=Columns(), read=options
        ), []
    if len(counted) < 2:
        found = f"has only one value, {counted[0][0].as_py()!r}" if len(counted) else "is empty in every row"
        raise DataError(f"{where} {found}, so there is nothing to learn. Add rows with other outcomes.")

    if is_quantity and kind not in ("number", "boolean"):
        raise DataError(
            f"{where} holds {counted[0][0].as_py()!r:.60}, but {task} needs numbers. Leave out --task."
        )
    if task is None and kind == "number" and not _are_numbered_classes(counted, is_typed_text):
        task = "regression"
    if task in ("regression", "ranking"):
        if choices.positive is not None:
            raise SpecError(f"--positive is for two classes, but {name!r} is a {task} target.")
        return Spec(target=name, task=task, columns=Columns(), read=options), []
    if len(counted) > MAX_CLASSES or (task is None and kind in ("words", "text", "datetime")):
        raise DataError(
            f"{where} has {len(counted):,} different values, such as {counted[0][0].as_py()!r:.60}: too many to be "
            f"classes (the limit is {MAX_CLASSES:,}, with several rows each). Check the column's name."
        )

    found = (pc.value_counts(values_as("category")) if kind == "number" else counted).flatten()
    labels = Counter(dict(zip(*(part.to_pylist() for part in found), strict=True)))
    if not is_typed_text:
        labels = Counter({label: count for label, count in labels.items() if label not in MACHINE_WORDS})
    counts = _class_counts(labels, kind, maybe_missing, two=task == "binary" or choices.positive is not None)
    if not is_typed_text and (kind == "number" or (not expression and field.type != pa.string())):
        counts = _in_their_type(counts, field.type)
    texts = [label for label in counts if isinstance(label, str)]
    parsed = set(map(read_label, texts))
    if None in parsed or len(parsed) < len(texts) or (is_typed_text and parsed == {"true", "false"}):
        options = structs.replace(options, as_written=as_written)
    classes = tuple(sorted(counts, key=lambda label: (label_key(label), label) if texts else label))
    if len(classes) < 2:
        raise DataError(
            f"{where} has only one class, so there is nothing to learn. Add rows with other outcomes."
        )
    notes = _class_notes(texts, name, maybe_missing)
    spec = Spec(target=name, task="multiclass", classes=classes, columns=Columns(), read=options)
    if len(classes) == 2:
        positive = _positive(counts, choices.positive, name)
        return structs.replace(spec, task="binary", positive=positive), notes
    if task == "binary" or choices.positive is not None:
        raise DataError(
            f"{where} has {len(classes)} classes, not two: {list(classes[:6])!r}. Leave out --task and --positive, "
            f'or give the target as an expression, such as "{name} = {classes[-1]!r}".'
        )
    guessed = task is None and kind == "number"
    note = f"{name!r} is taken as {len(classes)} classes. If it is a quantity, start again with --task regression."
    return spec, [note, *notes] if guessed else notes


def _with_negative(positive: Label) -> tuple[Label, Label]:
    """The two classes of a feed that lists only one."""
    if isinstance(positive, float):
        return int(positive == 0), int(positive) if positive.is_integer() else positive
    opposites: dict[str, tuple[Label, Label]] = {"true": (False, True), "yes": ("no", positive)}
    return opposites.get(label_key(positive), (f"not {positive}", positive))


def _are_numbered_classes(counted: pa.StructArray, is_typed_text: bool) -> bool:
    """Whether numbers are classes. Any two values are.

    Whole numbers are if there are very few, if they are typed as text, or if they run from 0 or 1 with similar
    frequencies. A count is not, because its large values are rare.
    """
    values, counts = (part.to_numpy() for part in counted.flatten())
    if len(values) == 2:
        return True
    if len(values) > _MOST_NUMBERED_CLASSES or (values % 1).any() or counts.mean() < 5:
        return False
    is_run = values.min() in (0, 1) and values.max() - values.min() == len(values) - 1
    is_even = counts.min() >= counts.mean() / (10 if len(values) <= 10 else 2)
    return len(values) <= 4 or is_typed_text or (is_run and is_even)


def _class_counts(
    labels: Counter[Label], kind: ColumnType, maybe_missing: set[str], *, two: bool
) -> Counter[Label]:
    """Each label is a class, unless the others, or a call for `two` classes, show that it is none."""
    texts = {label: label_text(label) for label in labels}
    sure = [
        label for label, text in texts.items() if not is_missing_label(text) and text not in maybe_missing
    ]
    if kind == "number":  # Beside numbers, "None" is an answer, and other words are errors.
        sure = [label for label in sure if looks_like_number(texts[label]) or _is_answer(texts[label])]
    elif not (two and len(labels) > 2) and {truth_of(label_key(label)) for label in sure} != {True, False}:
        return labels
    counts = Counter({label: labels[label] for label in sure})
    return _merged(counts, label_key) if two and len(counts) > 2 else counts


def _is_answer(text: str) -> bool:
    return text.isalpha() and means_missing(text)


def _merged(counts: Counter[Label], key: Callable[[Label], object]) -> Counter[Label]:
    """Labels with the same key as one, under the most frequent spelling."""
    spelling: dict[object, Label] = {}
    merged: Counter[Label] = Counter()
    for label, count in counts.most_common():
        merged[spelling.setdefault(key(label), label)] += count
    return merged


def _in_their_type(counts: Counter[Label], given: pa.DataType) -> Counter[Label]:
    """Booleans and numbers as such, unless that would make two labels one, as with 07 and 7."""
    counts = _merged(counts, lambda label: read_label(label_text(label)))
    try:
        typed = [label if isinstance(label, bool) else _value(label_text(label), given) for label in counts]
    except ValueError:
        return counts
    typed_counts = Counter(dict(zip(typed, counts.values(), strict=True)))
    return typed_counts if len(typed_counts) == len(counts) else counts


def _value(text: str, given: pa.DataType) -> Label:
    if pa.types.is_boolean(given):
        return text == "true"
    plain = plain_spelling(text)
    value = float(plain) if "." in plain else int(plain)
    if abs(value) >= 2**63:  # beyond TOML's integers
        raise ValueError(text)
    return value


def _class_notes(classes: list[str], name: str, maybe_missing: set[str]) -> list[str]:
    """A note on each class that the user may not mean as one."""
    first: dict[str, str] = {}
    notes = []
    for label in classes:
        lookalike = first.setdefault(label_key(label), label)
        if lookalike != label or is_missing_label(label) or label in maybe_missing:
            meaning = f"means {lookalike!r}" if lookalike != label else "means that the label is missing"
            notes.append(
                f"{name!r} has the class {label!r}. If it {meaning}, take it out of classes in regrow.toml."
            )
    return notes[:_MOST_NOTES]


def _positive(counts: Counter[Label], chosen: Label | None, name: str) -> Label:
    labels = list(counts)
    if chosen is not None:
        if (index := class_indices(labels, [chosen])[0]) is None:
            raise SpecError(f"--positive is {chosen!r}, but the labels of {name!r} are {labels!r}.")
        return labels[index]
    keys = {label: label_key(label) for label in labels}
    # The letters T and Y may be anything, unless their partner is beside them.
    sure = None not in map(truth_of, keys.values())
    yes = [label for label, key in keys.items() if truth_of(key) and (sure or key not in ("t", "y"))]
    return yes[0] if len(yes) == 1 else min(counts, key=lambda label: (counts[label], str(label)))
