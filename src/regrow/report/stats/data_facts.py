"""What the data charts show, measured on a sample of the rows."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.evaluate.signals import response, strength
from regrow.report.stats.binning import LEAST_ROWS, Column, rounded, shares_in
from regrow.report.stats.fact_types import DataFacts, Pair, Relation
from regrow.report.wording import class_name
from regrow.sampling import sample_rows
from regrow.tables.kinds import ColumnType
from regrow.tables.schema.schema import Schema

_MOST_ROWS, _MOST_CELLS = 50_000, 4_000_000
_RELATIONS, _CORRELATED, _PAIRED, _CLASSES = 12, 12, 4, 6


def describe_table(table: pa.Table, types: Mapping[str, ColumnType]) -> DataFacts:
    """Parsed columns with no target."""
    rows = _sample(table)
    return _describe(len(table), len(rows), _columns(table, table.take(rows), types))


def describe_dataset(dataset: Dataset, schema: Schema, first: Sequence[str] = ()) -> DataFacts:
    """The columns named `first` lead; the rest follow by how much each alone says about the target."""
    table = dataset.columns.drop_columns(set(schema.key) & set(dataset.columns.column_names) - {schema.time})
    rows = _sample(table)
    sample = dataset.take(rows).widened()
    responses, order = response(sample), {name: index for index, name in enumerate(first)}
    columns = sorted(
        _columns(table, sample.columns, schema.all_types()),
        key=lambda column: (order.get(column.name, len(first)), -strength(column.bin_indices(), responses)),
    )
    counts = np.bincount(dataset.target.astype(np.intp)) if dataset.task != "regression" else np.empty(0)
    names = [class_name(label) for label in schema.target.classes or range(len(counts))]
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(_CLASSES, np.count_nonzero(counts))])
    members = sample.target[:, None] == shown
    amounts = members.astype(float) if dataset.task == "multiclass" else sample.target[:, None]

    time = None if sample.times is None else Column("", pa.chunked_array([sample.times]))
    return structs.replace(
        _describe(len(table), len(rows), columns, amounts),
        target=Column(schema.target.name, pa.chunked_array([sample.target])).facts,
        classes=dict(zip(names, counts.tolist(), strict=False)),
        shown_classes=tuple(names[label] for label in shown),
        over_time=time.bins(amounts, 30) if time else (),
        dated=schema.dated,
        relations=tuple(_relation(column, amounts, members) for column in columns[:_RELATIONS]),
    )


def _sample(table: pa.Table) -> np.ndarray:
    return sample_rows(len(table), min(_MOST_ROWS, _MOST_CELLS // max(table.num_columns, 1)))


def _columns(table: pa.Table, sample: pa.Table, types: Mapping[str, ColumnType]) -> list[Column]:
    """The values are the sample's. The missing shares are those of the whole table."""
    return [
        Column(name, sample[name], types[name], table[name].null_count / max(len(table), 1))
        for name in table.column_names
    ]


def _describe(rows: int, sampled: int, columns: list[Column], amounts: np.ndarray | None = None) -> DataFacts:
    numeric = [
        column for column in columns if column.kind not in ("category", "words") and column.facts.distinct > 1
    ]
    correlated = numeric[:_CORRELATED]
    spread = [column for column in numeric if column.facts.distinct > 2][:_PAIRED]
    return DataFacts(
        rows=rows,
        sampled=sampled,
        columns=tuple(column.facts for column in columns),
        correlated=tuple(column.name for column in correlated),
        correlations=tuple(map(rounded, _rank_correlations(correlated))) if len(correlated) > 1 else (),
        pairs=tuple(_pair(across, up, amounts) for across, up in combinations(spread, 2)),
    )


def _relation(column: Column, amounts: np.ndarray, members: np.ndarray) -> Relation:
    by_class = []
    if column.facts.histogram:
        for own in members.T & ~np.isnan(column.values):
            by_class.append(shares_in(*column.histogram_indices(own & (own.sum() >= LEAST_ROWS))))
    return Relation(column.name, column.bins(amounts), tuple(by_class))


def _rank_correlations(columns: list[Column]) -> np.ndarray:
    """Of each column's ranks, over the rows where both of a pair have a value."""
    known = np.array([~np.isnan(column.values) for column in columns])
    ranked = np.zeros(known.shape)
    for row, column, present in zip(ranked, columns, known, strict=True):
        row[present] = ranks(column.values[present]) / present.sum() - 0.5
    both = known.astype(float)
    rows, sums = np.maximum(both @ both.T, 1), ranked @ both.T
    spread = np.maximum(ranked**2 @ both.T - sums**2 / rows, 1e-12)
    return np.clip((ranked @ ranked.T - sums * sums.T / rows) / np.sqrt(spread * spread.T), -1, 1)


def _pair(across: Column, up: Column, amounts: np.ndarray | None) -> Pair:
    known = ~np.isnan(across.values + up.values)
    side = int(np.clip(np.sqrt(known.sum() / 16), 3, 16))
    (xs, width), (ys, height) = (column.histogram_indices(known, side) for column in (across, up))
    cells = ys * width + xs
    rows = np.bincount(cells, minlength=width * height)
    rows[rows < LEAST_ROWS] = 0
    means = np.zeros(len(rows))
    if amounts is not None:
        totals = np.array([np.bincount(cells, amount, len(rows)) for amount in amounts[known].T])
        means = totals[0] / np.maximum(rows, 1)
        if len(totals) > 1:
            means = np.where(totals.max(axis=0) >= rows / 2, totals.argmax(axis=0), -1)
    means = np.where(rows, means, 0.0)
    return Pair(across.name, up.name, width, tuple(rows.tolist()), tuple(means.tolist()))
