"""The candidates' values on the rows of the search, and a quick test of what each could add to a model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.evaluate.signals import response
from regrow.history.names import name_of
from regrow.history.sources import reads_labels
from regrow.tables.schema.history_features import HistoryFeature, aggregates_in
from regrow.tables.schema.level import Level

_FILLED, _PROBED_ROWS = 0.02, 1500
_STRETCHES, _CLOCK_SHARE = 24, 0.6
_BLOCKS, _EDGES = 4, np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_BINS = len(_EDGES) + 2
_SHORTLIST, _MOST_CLASSES, _PRIOR_ROWS, _LEAST_GAIN, _STEP = 30, 4, 20, 2, 0.7


class Pool:
    def __init__(self, rows: Dataset, validation: np.ndarray) -> None:
        """`validation` holds the positions of the folds' validation rows."""
        assert rows.history and rows.times is not None
        self.rows, self.schema, self._history = rows, rows.history.history.schema, rows.history
        self.features: dict[str, HistoryFeature] = {}
        self.columns: dict[str, pa.ChunkedArray] = {}
        self._validation, self._bins = validation, dict[str, np.ndarray]()
        self._probed = np.argsort(rows.times, kind="stable")[:: max(len(rows) // _PROBED_ROWS, 1)]
        self._blocks = time_blocks(rows.times[validation], _BLOCKS)

    def add(self, features: Iterable[HistoryFeature]) -> list[str]:
        """The names of those that may be of use."""
        named = {name_of(feature, self.schema): feature for feature in features}
        new = {name: each for name, each in named.items() if name not in self.features}
        self.features |= new
        taken = set(self.schema.all_types())
        for name, column in zip(new, self._history.columns(list(new.values())), strict=True):
            values = column.to_numpy()
            known = values[~np.isnan(values)]
            varies = len(known) > _FILLED * len(values) and np.ptp(known) > 0
            if varies and name not in taken and not self._is_clock(new[name], values):
                self.columns[name] = column
        return [name for name in named if name in self.columns]

    def values(self, name: str) -> np.ndarray:
        return self.columns[name].to_numpy()

    def strongest(
        self, names: Sequence[str], predictions: np.ndarray, level: Level | None, count: int
    ) -> list[str]:
        """Those that explain most of what these predictions miss. Each is measured on what the earlier ones leave."""
        rows = self.rows.without_columns().take(self._validation)
        weights = rows.row_weights
        if level and level.form == "ratio":
            levels = level.of(self.values(level.column)[self._validation])
            rows, predictions, weights = (
                replace(rows, target=rows.target / levels),
                predictions / levels,
                weights * levels,
            )
        misses, weights = response(rows, predictions)[:, :_MOST_CLASSES], weights / weights.mean()
        picked, shortlist = list[str](), list(names)
        while shortlist and misses.size and len(picked) < count:
            fits = {name: self._fit(name, misses, weights) for name in shortlist}
            best, *shortlist = sorted(shortlist, key=lambda name: -fits[name][0])[:_SHORTLIST]
            gain, means = fits[best]
            if gain < _LEAST_GAIN:
                break
            picked.append(best)
            misses = misses - _STEP * means[self._bins[best] % _BINS]
        return picked

    def _fit(self, name: str, misses: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The fall in squared error when each block of time gets the other blocks' means by bin, and those means."""
        if name not in self._bins:
            values = self.values(name)[self._validation]
            known = np.sort(values[~np.isnan(values)][::3])
            edges = known[(_EDGES * len(known)).astype(np.intp)] if len(known) else known
            bins = np.where(np.isnan(values), 0, 1 + edges.searchsorted(values)) + _BINS * self._blocks
            self._bins[name] = bins.astype(np.uint8)
        totals = [
            np.bincount(self._bins[name], each, _BLOCKS * _BINS) for each in (weights, *(misses.T * weights))
        ]
        counts, sums = np.split(np.reshape(totals, (-1, _BLOCKS, _BINS)), [1])
        all_counts, all_sums = counts.sum(1, keepdims=True), sums.sum(1, keepdims=True)
        others = (all_sums - sums) / (all_counts - counts + _PRIOR_ROWS)
        return float((2 * others * sums - others**2 * counts).sum()), (all_sums / (all_counts + _PRIOR_ROWS))[
            :, 0
        ].T

    def _is_clock(self, feature: HistoryFeature, values: np.ndarray) -> bool:
        """Whether it mostly tells the time. The target's own level may do that, since it lasts."""
        if any(
            reads_labels(each, self.schema) and each.statistic == "mean" for each in aggregates_in(feature)
        ):
            return False
        values = values[self._probed]
        is_known = ~np.isnan(values)
        if is_known.sum() < 4 * _STRETCHES:
            return False
        stretches, order = (
            (np.arange(len(values)) * _STRETCHES // len(values))[is_known],
            ranks(values[is_known]),
        )
        order = order - order.mean()
        explained = (np.bincount(stretches, order) ** 2 / np.maximum(np.bincount(stretches), 1)).sum()
        return bool(explained > _CLOCK_SHARE * (order @ order))


def time_blocks(times: np.ndarray, count: int) -> np.ndarray:
    """For each row, one of up to `count` stretches of time that have about as many rows. A time is never cut."""
    return np.quantile(times, np.arange(1, count) / count, method="lower").searchsorted(times)
