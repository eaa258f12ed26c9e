"""What the data charts show, measured on a sample of the rows."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.evaluate.signals import response, strength
from regrow.report.stats.binning import LEAST_ROWS, Column, bin_of, rounded, shares_in
from regrow.report.stats.fact_types import ColumnFacts, DataFacts, Pair, Relation
from regrow.report.wording import class_name
from regrow.sampling import sample_rows
from regrow.tables.kinds import ColumnType
from regrow.tables.schema.schema import Schema

_MOST_ROWS, _MOST_CELLS = 50_000, 4_000_000
_RELATIONS, _CORRELATED, _PAIRED, _CLASSES = 12, 12, 4, 6


def describe_table(table: pa.Table, types: Mapping[str, ColumnType]) -> DataFacts:
    """Parsed columns with no target."""
    rows = _sample(table)
    return _describe(table, _columns(table.take(rows), types), len(rows))


def describe_examples(dataset: Dataset, schema: Schema, first: Sequence[str] = ()) -> DataFacts:
    """The columns named `first` lead; the rest follow by how much each alone says about the target."""
    table = dataset.columns.drop_columns(set(schema.key) & set(dataset.columns.column_names) - {schema.time})
    rows = _sample(table)
    sample = dataset.take(rows).widened()
    responses, order = response(sample), {name: index for index, name in enumerate(first)}
    columns = sorted(
        _columns(sample.columns.select(table.column_names), schema.all_types()),
        key=lambda column: (order.get(column.name, len(first)), -strength(column.bin_indices(), responses)),
    )
    counts = np.bincount(dataset.target.astype(np.intp)) if dataset.task != "regression" else np.empty(0)
    names = [class_name(label) for label in schema.target.classes or range(len(counts))]
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(_CLASSES, np.count_nonzero(counts))])
    members = sample.target[:, None] == shown
    amounts = members.astype(float) if dataset.task == "multiclass" else sample.target[:, None]

    facts = _describe(table, columns, len(rows), amounts)
    related = zip(columns[:_RELATIONS], facts.columns, strict=False)
    time = None if sample.times is None else Column("", pa.chunked_array([sample.times]))
    return structs.replace(
        facts,
        target=Column(schema.target.name, pa.chunked_array([sample.target])).facts(0),
        classes=dict(zip(names, counts.tolist(), strict=False)),
        shown_classes=tuple(names[label] for label in shown),
        over_time=time.bins(amounts, 30) if time else (),
        dated=schema.dated,
        relations=tuple(_relation(column, known, amounts, members) for column, known in related),
    )


def _sample(table: pa.Table) -> np.ndarray:
    return sample_rows(len(table), min(_MOST_ROWS, _MOST_CELLS // max(table.num_columns, 1)))


def _columns(table: pa.Table, types: Mapping[str, ColumnType]) -> list[Column]:
    return [Column(name, table[name], types[name]) for name in table.column_names]


def _describe(
    table: pa.Table, columns: list[Column], sampled: int, amounts: np.ndarray | None = None
) -> DataFacts:
    facts = [column.facts(table[column.name].null_count / max(len(table), 1)) for column in columns]
    numeric = [
        (column, known)
        for column, known in zip(columns, facts, strict=True)
        if known.kind != "category" and known.distinct > 1
    ]
    correlated = [column for column, _ in numeric[:_CORRELATED]]
    spread = [(column, known) for column, known in numeric if known.distinct > 2][:_PAIRED]
    return DataFacts(
        rows=len(table),
        sampled=sampled,
        columns=tuple(facts),
        correlated=tuple(column.name for column in correlated),
        correlations=tuple(map(rounded, _rank_correlations(correlated))) if len(correlated) > 1 else (),
        pairs=tuple(_pair(across, up, amounts) for across, up in combinations(spread, 2)),
    )


def _relation(column: Column, facts: ColumnFacts, amounts: np.ndarray, members: np.ndarray) -> Relation:
    by_class = []
    if histogram := facts.histogram:
        known, bins = ~np.isnan(column.values), len(histogram.shares)
        indices = bin_of(column.values[known], histogram.low, histogram.high, bins)
        by_class = [
            shares_in(indices[own] if own.sum() >= LEAST_ROWS else indices[:0], bins)
            for own in members[known].T
        ]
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


def _pair(
    across: tuple[Column, ColumnFacts], up: tuple[Column, ColumnFacts], amounts: np.ndarray | None
) -> Pair:
    known = ~np.isnan(across[0].values + up[0].values)
    side = int(np.clip(np.sqrt(known.sum() / 16), 3, 16))
    cells, sides = np.zeros(known.sum(), np.intp), []
    for column, facts in (up, across):
        assert facts.histogram
        sides.append(min(side, len(facts.histogram.shares)))
        indices = bin_of(column.values[known], facts.histogram.low, facts.histogram.high, sides[-1])
        cells = cells * sides[-1] + indices
    rows = np.bincount(cells, minlength=math.prod(sides))
    rows[rows < LEAST_ROWS] = 0
    means = np.zeros(len(rows))
    if amounts is not None:
        totals = np.array([np.bincount(cells, amount, len(rows)) for amount in amounts[known].T])
        means = totals[0] / np.maximum(rows, 1)
        if len(totals) > 1:
            means = np.where(totals.max(axis=0) >= rows / 2, totals.argmax(axis=0), -1)
    means = np.where(rows, means, 0.0)
    return Pair(across[0].name, up[0].name, sides[-1], tuple(rows.tolist()), tuple(means.tolist()))
