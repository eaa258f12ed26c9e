"""Finds columns whose distribution has moved.

A column has drifted when the move is large enough to matter, and statistically significant for the whole
table. The first avoids false alarms on millions of rows. The second avoids them on few rows or many columns.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.checks.profile import (
    ColumnProfile,
    Profile,
    category_shares,
    familiar_shares,
    infinite_share,
    sampled,
    shares_at_most,
)
from regrow.checks.values import finite, numbers, rounding
from regrow.figures import figure, percent

_FALSE_ALARM_RATE = 0.001  # for the whole table


class Drift(Struct, frozen=True):
    column: str
    distance: float
    """From 0 to 1: the share of rows that would have to move to undo the change."""
    drifted: bool
    sentence: str


def find_drift(
    reference: Profile, table: pa.Table, least: float = 0.1, then: str = "in training"
) -> list[Drift]:
    """One entry for each column in both, the drifted ones first, then by distance."""
    sample = sampled(table)
    names = [name for name in table.column_names if name in reference.columns and len(table)]
    drifts, test = [], _Test(least, 3 * len(names))
    for name in names:
        known, column, changes = reference.columns[name], sample[name], []
        if known.values and column.null_count < len(column) and not known.grows:
            compare = {"category": _category_drift, "words": _words_drift}.get(known.kind, _number_drift)
            changes.append(compare(known, column, test))
        shares = {"empty": (known.missing, column.null_count / len(column))}
        if known.kind == "number":
            shares["infinite"] = reference.infinite(name), infinite_share(column)
        for state, (before, now) in shares.items():
            drifted = test.is_significant(abs(now - before), reference.rows, len(column))
            changes.append(_Change(drifted, abs(now - before), state, now, before))
        drifted, distance, state, now, before = max(changes, key=_severity)
        sentence = f"{name!r} is {state} in {percent(now)} of rows, against {percent(before)} {then}."
        drifts.append(Drift(name, distance, drifted, sentence))
    return sorted(drifts, key=_severity, reverse=True)


class _Change(NamedTuple):
    drifted: bool
    distance: float
    state: str
    """Such as "empty" or "above 5". The shares of rows in that state follow."""
    now: float
    before: float


def _severity(drift: Drift | _Change) -> tuple[bool, float]:
    return drift.drifted, drift.distance


class _Test(NamedTuple):
    least: float
    tests: int

    def is_significant(self, distance: float, before: int, now: int, tries: int = 1, cells: int = 1) -> bool:
        """Tests against a bound that holds for any distribution, with a Bonferroni correction.

        The bound is Dvoretzky-Kiefer-Wolfowitz's for one cell, and Bretagnolle-Huber-Carol's for several.
        """
        log_odds = cells * math.log(2) + math.log(tries * self.tests / _FALSE_ALARM_RATE)
        return distance > max(self.least, math.sqrt(log_odds / 2 * (1 / before + 1 / max(now, 1))))


def _number_drift(known: ColumnProfile, column: pa.ChunkedArray, test: _Test) -> _Change:
    values = np.sort(finite(numbers(column)))
    points = np.array(known.quantiles)
    slack, now = rounding(points), shares_at_most(values, points)
    # Quantiles that differ only by rounding are one value, whose share the last of them has.
    before = np.array(known.at_most)[points.searchsorted(points + slack, "right") - 1]
    # The last point catches a fall below the smallest known value, which "at most" cannot see.
    below = values.searchsorted(points[0] - slack[0]) / max(len(values), 1)
    gaps = np.abs(np.r_[now - before, below])
    at, distance = int(gaps.argmax()), float(gaps.max())
    drifted = test.is_significant(distance, known.values, len(values))
    if at == len(now):
        return _Change(drifted, distance, f"below {figure(known.quantiles[0])}", below, 0)
    return _Change(drifted, distance, f"above {figure(known.quantiles[at])}", 1 - now[at], 1 - before[at])


def _words_drift(known: ColumnProfile, column: pa.ChunkedArray, test: _Test) -> _Change:
    by_length = _number_drift(known, pc.utf8_length(column), test)
    changes = [by_length._replace(state=f"{by_length.state} characters")]
    if known.wording:
        by_wording = _number_drift(known.wording, pa.chunked_array([familiar_shares(known, column)]), test)
        now, before = by_wording.now, by_wording.before
        if by_wording.state.startswith("above"):
            now, before = 1 - now, 1 - before
        changes.append(by_wording._replace(state="worded unusually", now=now, before=before))
    return max(changes, key=_severity)


def _category_drift(known: ColumnProfile, column: pa.ChunkedArray, test: _Test) -> _Change:
    before, now = np.array(list(known.top.values())), category_shares(known, column)
    before, now = np.r_[before, max(0, 1 - before.sum())], np.r_[now, max(0, 1 - now.sum())]
    gaps = np.abs(now - before)
    at, distance = int(gaps.argmax()), float(gaps.sum() / 2)
    values = len(column) - column.null_count
    # The top categories were picked from all the categories, so the correction counts all of them.
    many_moved = test.is_significant(distance, known.values, values, 2, cells=known.distinct + 1)
    one_moved = test.is_significant(float(gaps[:-1].max()), known.values, values, 2 * known.distinct)
    category = [*(repr(category[:60]) for category in known.top), "a rare or new category"][at]
    return _Change(many_moved or one_moved, distance, category, now[at], before[at])
