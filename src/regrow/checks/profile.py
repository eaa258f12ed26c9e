"""Small summaries of a table's columns, saved with a model, and a quick check of new rows against them."""

from collections import Counter
from collections.abc import Collection
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, structs

from regrow.checks.limits import (
    BULK,
    ENOUGH_VALUES,
    Limits,
    is_id,
    keeps_growing,
    rows_to_miss,
    usual_limits,
)
from regrow.checks.values import HUGE, finite, is_constant, numbers, rounding
from regrow.figures import figure, percent
from regrow.sampling import sample_rows
from regrow.tables.arrays import widened
from regrow.tables.parse.labels import Spellings
from regrow.tables.words.ngrams import commonest_ngrams, shares_among

_SAMPLE_ROWS = 100_000
_TOP_CATEGORIES = 30
_BINS = 20
_COMMON_NGRAMS, _TEXTS, _UNFAMILIAR = 1000, 5000, 0.25


class ColumnProfile(Struct, frozen=True, omit_defaults=True):
    kind: Literal["number", "category", "datetime", "words"]
    missing: float
    values: int
    """How many values the fields below were measured on."""
    distinct: int
    rows_to_miss: int
    quantiles: tuple[float, ...] = ()
    """At 0%, 5%, ... 100%. Times are microseconds since 1970, and words are counted in characters."""
    at_most: tuple[float, ...] = ()
    """The share of values at or below each quantile, which ties make larger than its level."""
    top: dict[str, float] = {}
    """The commonest categories, with their shares of the values."""
    grows: bool = False
    """A time, an id or a counter: its later values always differ."""
    limits: Limits | None = None
    common: tuple[int, ...] = ()
    """For words, the buckets of the commonest n-grams. No text is kept."""
    wording: ColumnProfile | None = None
    """For words, of the share of each text's n-grams that are among those."""


class Profile(Struct, frozen=True):
    rows: int
    columns: dict[str, ColumnProfile]

    @property
    def words(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind == "words"]

    def infinite(self, name: str) -> float:
        """The share of rows in which the column was infinite."""
        column = self.columns[name]
        return max(0, round(1 - column.missing - column.values / min(self.rows, _SAMPLE_ROWS), 9))


def profile(table: pa.Table, words: Collection[str] = ()) -> Profile:
    """Summarise parsed columns. A large table is sampled."""
    sample = sampled(table)
    names = table.column_names if len(table) else []
    return Profile(
        len(table),
        {
            name: _profile_words(sample[name])
            if name in words
            else _profile_column(sample[name], table[name])
            for name in names
        },
    )


def looks_broken(reference: Profile, table: pa.Table) -> dict[str, str]:
    """A sentence for each column that is empty, infinite, in other units, or full of unknown categories."""
    sample = sampled(table, 10_000)
    shared = [name for name in table.column_names if name in reference.columns]
    return {name: warning for name in shared if (warning := _warning(name, reference, sample[name]))}


def sampled(table: pa.Table, most: int = _SAMPLE_ROWS) -> pa.Table:
    return widened(table if len(table) <= most else table.take(sample_rows(len(table), most)))


def shares_at_most(ordered: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The share of sorted values at or below each point, up to rounding."""
    return ordered.searchsorted(points + rounding(points), "right") / max(len(ordered), 1)


def infinite_share(column: pa.ChunkedArray) -> float:
    return float(np.sum(np.abs(numbers(column)) >= HUGE) / max(len(column), 1))


def category_shares(known: ColumnProfile, column: pa.ChunkedArray) -> np.ndarray:
    """The share of each of the profile's top categories among a column's values, matched as a model would."""
    spellings, shares = Spellings(list(known.top), first_in_doubt=True), np.zeros(len(known.top))
    for category, rows_with in _counts(column).items():
        if (index := spellings.find(category)) is not None:
            shares[index] += rows_with / (len(column) - column.null_count)
    return shares


def _counts(column: pa.ChunkedArray) -> Counter[str]:
    values, rows_with = column.drop_null().value_counts().flatten()
    return Counter(dict(zip(values.to_pylist(), rows_with.to_pylist(), strict=True)))


def _profile_column(column: pa.ChunkedArray, whole: pa.ChunkedArray) -> ColumnProfile:
    missing, rows = column.null_count / len(column), rows_to_miss(column.is_null().to_numpy())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        counts = _counts(column)
        total = counts.total()
        top = {category: rows_with / total for category, rows_with in counts.most_common(_TOP_CATEGORIES)}
        return ColumnProfile("category", missing, total, len(counts), rows, top=top)
    kind: Literal["datetime", "number"] = "datetime" if pa.types.is_timestamp(column.type) else "number"
    values = finite(numbers(column))
    if len(values) == 0:
        return ColumnProfile(kind, missing, 0, 0, rows)
    ordered = np.sort(values)
    quantiles = ordered[np.linspace(0, len(values) - 1, _BINS + 1).round().astype(int)]
    distinct = int(np.count_nonzero(np.diff(ordered))) + 1
    # A sample of serial numbers has gaps, so only the whole column shows what they are.
    serial = distinct > 0.98 * len(values) and is_id(finite(numbers(whole)))
    return ColumnProfile(
        kind,
        missing,
        len(values),
        distinct,
        rows,
        quantiles=tuple(quantiles.tolist()),
        at_most=tuple(shares_at_most(ordered, quantiles).round(5).tolist()),
        grows=kind == "datetime" or serial or keeps_growing(values),
        limits=usual_limits(numbers(column)) if kind == "number" and not serial else None,
    )


def _profile_words(column: pa.ChunkedArray) -> ColumnProfile:
    """Texts are measured against the n-grams of others, as later texts will be."""
    lengths, texts = pc.utf8_length(column).cast(pa.float64()), _some_texts(column)
    common = commonest_ngrams(texts[::2], _COMMON_NGRAMS)
    shares = pa.chunked_array([shares_among(texts[1::2], common)])
    return structs.replace(
        _profile_column(lengths, lengths),
        kind="words",
        grows=False,
        limits=None,
        common=tuple(common.tolist()),
        wording=_profile_column(shares, shares) if len(shares) else None,
    )


def familiar_shares(known: ColumnProfile, column: pa.ChunkedArray) -> np.ndarray:
    """For a sample of the texts, the share of their n-grams that were common in the profile's rows."""
    return shares_among(_some_texts(column), np.array(known.common))


def _some_texts(column: pa.ChunkedArray) -> pa.Array:
    filled = column.drop_null()
    return filled.take(np.random.default_rng(0).permutation(len(filled))[:_TEXTS]).combine_chunks()


def _warning(name: str, reference: Profile, column: pa.ChunkedArray) -> str | None:
    known, filled = reference.columns[name], len(column) - column.null_count
    if len(column) >= known.rows_to_miss and filled / len(column) < (1 - known.missing) / 20:
        where = f"{percent(1 - filled / len(column))} of the rows" if filled else "every row"
        return f"{name!r} is empty in {where}, against {percent(known.missing)} in training."
    if known.kind == "number" and (infinite := infinite_share(column)):
        before = reference.infinite(name)
        if infinite > 2 * before + (0.2 if before else 0.05) and (filled >= ENOUGH_VALUES or not before):
            return f"{name!r} is infinite in {percent(infinite)} of the rows, against {percent(before)} in training."
    if filled < ENOUGH_VALUES:
        return None
    if known.kind == "category" and sum(known.top.values()) > 0.5 and known.values >= 5 * known.distinct:
        known_share = category_shares(known, column).sum()
        # If the profile does not list every category, the others may be rare ones that the model knows.
        if known_share < (0.5 if known.distinct == len(known.top) else 0.02):
            example = next(value for value, _ in _counts(column).most_common() if value not in known.top)
            return (
                f"{name!r} has unfamiliar categories in {percent(1 - known_share)} of its values, "
                f"such as {example[:60]!r}."
            )
    if known.wording and np.median(familiar_shares(known, column)) < _UNFAMILIAR * known.wording.quantiles[2]:
        return f"{name!r} has few of the words that were common in training: its language or source may have changed."
    if known.limits and len(values := finite(numbers(column))) >= ENOUGH_VALUES:
        (low, high), median = known.limits.median, float(np.median(values))
        shrunk = not is_constant(values) and values.std() < (known.limits.least_spread or 0)
        lowest, highest = known.limits.bulk or known.limits.values
        beyond = np.mean((values < (lowest or -np.inf)) | (values > (highest or np.inf)))
        if shrunk or beyond > 1 - BULK or not low <= median <= high:
            start, end = np.quantile(values, [0.05, 0.95])
            return (
                f"{name!r} mostly runs from {figure(start)} to {figure(end)}, against "
                f"{figure(known.quantiles[1])} to {figure(known.quantiles[-2])} in training: "
                "its units may have changed."
            )
    return None
