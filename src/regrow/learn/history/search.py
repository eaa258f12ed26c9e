"""Choosing history features, and the target's level, by small models on the forward folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import make_folds, sample
from regrow.evaluate.metrics import Metric
from regrow.learn.features.importance import column_gains
from regrow.learn.history.candidates import Proposer
from regrow.learn.history.chosen import Chosen
from regrow.learn.history.levels import propose_levels, relative_to
from regrow.learn.history.pool import Pool, time_blocks
from regrow.learn.lgbm.matrix import plain_features
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import Budget, make_problem
from regrow.learn.settings import LearnSettings
from regrow.learn.validation.cross_validation import CrossValidation, CVResult
from regrow.learn.validation.loss import BLOCKS, ValidationLoss
from regrow.tables.arrays import is_numeric
from regrow.tables.schema.history_features import Aggregate, Grouping, aggregates_in
from regrow.tables.schema.level import Level
from regrow.tables.schema.schema import Schema

_SHARE, _PROPOSING_SHARE, _LEVELS_SHARE, _WIDE_SHARE = 0.35, 0.3, 0.5, 0.7
"""The first is of the whole budget, and the others are of that part."""
_CELLS_PER_SECOND, _USUAL_COLUMNS, _FEWEST_ROWS, _MOST_ROWS, _COUNTED_ROWS = 75_000, 20, 4000, 100_000, 20_000
_PARAMS: Params = {
    "num_leaves": 12,
    "learning_rate": 0.15,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 20,
    "lambda_l2": 5,
    "num_iterations": 50,
}
_WIDE_PARAMS: Params = _PARAMS | {"feature_fraction": 0.15, "num_iterations": 40}
_AT_ONCE, _ROUNDS, _FAILURES, _WIDE_FEATURES, _WIDE_GROUPINGS = 5, 4, 2, 40, 6
_STEP_GAIN, _STEP_ERRORS = 0.002, 0.5
_GAIN, _ERRORS = 0.01, 1.5
"""History makes scoring depend on what is stored, so it must clearly pay."""
_LEVEL_FAVOUR = 0.03
"""The folds understate a level that helps by itself: it also holds beyond the values that they have seen."""
_MANY_LEVELS, _FEW_TIMES = 40, 60


@dataclass(frozen=True, eq=False)
class _Tried:
    names: tuple[str, ...]
    level: Level | None
    keeps_ids: bool
    cv: CrossValidation
    result: CVResult

    @property
    def loss(self) -> float:
        return self.result.loss


def choose_history(
    dataset: Dataset, settings: LearnSettings, metric: Metric, earlier: Chosen | None = None
) -> Chosen:
    """From training rows that have a history. An `earlier` choice stays unless a better one is found."""
    budget = Budget(settings.threads, math.inf if settings.trials else _SHARE * settings.budget)
    with budget.stage("history"), threadpool_limits({"blas": 1}):
        chosen = _Search(dataset.without_zero_weights(), settings, metric, budget).run(earlier)
    assert dataset.history
    for source in dataset.history.history.sources.values():
        source.release()
    return replace(chosen, seconds=budget.spent)


class _Search:
    def __init__(self, dataset: Dataset, settings: LearnSettings, metric: Metric, budget: Budget) -> None:
        self._metric, self._budget, self._monotone = metric, budget, settings.monotone
        width = (dataset.columns.num_columns + _USUAL_COLUMNS) * (
            dataset.classes if dataset.task == "multiclass" else 1
        )
        count = (
            _COUNTED_ROWS
            if settings.trials
            else np.clip(_CELLS_PER_SECOND * budget.seconds / width, _FEWEST_ROWS, _MOST_ROWS)
        )
        self._rows = rows = sample(dataset, int(count), settings.seed)
        self._may_have_level = make_problem(rows, settings, metric).may_have_level
        self._settings = LearnSettings(
            seed=settings.seed, params={"max_bin": 63}, transform=settings.transform
        )
        self._attempts_left = 4 * settings.trials if settings.trials else math.inf
        self._splits = make_folds(rows, settings.seed)[:3]
        parts = [validation for _, validation in self._splits]
        self._validation = np.concatenate(parts)
        self._pool = Pool(rows, self._validation)
        assert rows.times is not None
        blocks = np.zeros(len(rows), np.int64)
        blocks[self._validation] = time_blocks(rows.times[self._validation], BLOCKS)
        self._by_time = ValidationLoss(
            metric, rows if rows.task == "ranking" else replace(rows, groups=blocks), parts
        )
        self._ids = _id_columns(rows, self._pool.schema)

    def run(self, earlier: Chosen | None) -> Chosen:
        pool, start = self._pool, self._attempt((), None)
        with_ids = self._attempt((), None, keeps_ids=True) if self._ids else start
        plain, gains = (
            min(start, with_ids, key=lambda each: each.loss),
            column_gains(with_ids.cv, with_ids.result),
        )
        ranked = sorted(self._rows.columns.column_names, key=lambda name: -gains.get(name, 0))
        proposer, names, groupings = (
            Proposer(self._rows, ranked, self._monotone),
            list[str](),
            list[Grouping](),
        )
        for grouping in proposer.groupings():
            names += pool.add(proposer.features(grouping))
            groupings.append(grouping)
            if len(groupings) > 2 and self._budget.spent > _PROPOSING_SHARE * self._budget.seconds:
                break
        if not names:
            return Chosen()

        starts = [start, *self._levelled(names), *self._as_before(earlier)]
        options: list[tuple[_Tried, list[str], list[str]]] = []
        for first in sorted(starts, key=lambda each: each.loss):
            if not options or self._has_time(_WIDE_SHARE):
                among = self._candidates_for(first.level, names, proposer, groupings)
                options.append((*self._grown(first, among), among))
        favoured = [each.level for each in starts if each.level and each.loss < plain.loss]
        best, left, among = min(
            options, key=lambda each: each[0].loss * (1 - _LEVEL_FAVOUR * (each[0].level in favoured))
        )
        failures = 0
        for _ in range(_ROUNDS):
            if failures < _FAILURES and self._has_time(_WIDE_SHARE):
                before, (best, left) = best, self._grown(best, left)
                failures += best is before
        best = self._widened(best, among)
        if self._ids:
            best = self._better(self._attempt(best.names, best.level, keeps_ids=True), best)

        if (
            plain.loss - best.loss <= max(_GAIN * plain.loss, _ERRORS * self._noise(best, plain))
            or not best.names
        ):
            return Chosen(proposed=len(pool.features))
        features = {name: pool.features[name] for name in best.names}
        replaced = dict.fromkeys(
            () if best.keeps_ids else self._ids, "history features do better than its values"
        )
        return Chosen(features, best.level, replaced, len(pool.features), 1 - best.loss / plain.loss)

    def _levelled(self, names: Sequence[str]) -> list[_Tried]:
        """For each form, the best level alone."""
        if not self._may_have_level:
            return []
        forms = list(propose_levels(self._pool, names, self._validation))
        tried = [[self._attempt((), levels[0])] for levels in forms]
        for found, levels in zip(tried, forms, strict=True):
            found += [self._attempt((), level) for level in levels[1:] if self._has_time(_LEVELS_SHARE)]
        return [min(found, key=lambda each: each.loss) for found in tried]

    def _as_before(self, earlier: Chosen | None) -> list[_Tried]:
        if not earlier or not (names := self._pool.add(earlier.features.values())):
            return []
        level = (
            earlier.level
            if self._may_have_level and earlier.level and earlier.level.column in names
            else None
        )
        return [self._attempt(names, level)]

    def _candidates_for(
        self, level: Level | None, names: list[str], proposer: Proposer, groupings: Sequence[Grouping]
    ) -> list[str]:
        if level is None:
            return names
        pool, relative = self._pool, relative_to(self._pool, names, level)
        added, own = pool.add(relative.values()), pool.features[level.column]
        assert isinstance(own, Aggregate)
        if pool.schema.has_gap and not own.grouping.events:
            for grouping in groupings:
                if self._has_time(_WIDE_SHARE):
                    added += pool.add(
                        proposer.relative_to(own, "/" if level.form == "ratio" else "-", grouping)
                    )
        return [*(name for name in names if name not in relative), *added]

    def _grown(self, best: _Tried, among: list[str]) -> tuple[_Tried, list[str]]:
        """With the few candidates that best explain what it misses, if they help. Also those that are left."""
        among = [name for name in among if name not in best.names]
        if picked := self._pool.strongest(among, best.result.predictions, best.level, _AT_ONCE):
            best = self._better(self._attempt([*best.names, *picked], best.level), best)
        return best, [name for name in among if name not in picked]

    def _widened(self, best: _Tried, among: Sequence[str]) -> _Tried:
        """One model on all candidates finds those that help only together. They are tried grouping by grouping."""
        if not self._has_time(_WIDE_SHARE):
            return best
        wide = self._attempt([*best.names, *among], best.level, params=_WIDE_PARAMS, folds=1)
        gains, families = column_gains(wide.cv, wide.result), dict[Grouping, list[str]]()
        new = [name for name in wide.names if name not in best.names and gains.get(name)]
        for name in sorted(new, key=lambda name: -gains[name])[:_WIDE_FEATURES]:
            families.setdefault(next(aggregates_in(self._pool.features[name])).grouping, []).append(name)
        for grouping in sorted(families, key=lambda each: not each.by)[:_WIDE_GROUPINGS]:
            if self._has_time(1):
                best = self._better(
                    self._attempt([*best.names, *families[grouping][: _AT_ONCE + 1]], best.level), best
                )
        return best

    def _better(self, tried: _Tried, best: _Tried) -> _Tried:
        needed = max(_STEP_GAIN * best.loss, _STEP_ERRORS * self._noise(tried, best))
        return tried if best.loss - tried.loss > needed else best

    def _noise(self, one: _Tried, other: _Tried) -> float:
        """Periods have their own luck, so a gain must hold across them as well as across rows."""
        predictions = one.result.predictions, other.result.predictions
        return max(one.cv.validation.noise(*predictions), self._by_time.noise(*predictions))

    def _has_time(self, share: float) -> bool:
        return self._attempts_left > 0 and self._budget.spent < share * self._budget.seconds

    def _attempt(
        self,
        names: Sequence[str],
        level: Level | None,
        *,
        keeps_ids: bool = False,
        params: Params = _PARAMS,
        folds: int = 3,
    ) -> _Tried:
        self._attempts_left -= 1
        names = tuple(dict.fromkeys([*names, *([level.column] if level else [])]))
        own = self._rows.columns
        table = pa.table([*own.columns, *map(self._pool.columns.get, names)], [*own.column_names, *names])
        rows = replace(self._rows, columns=table, history=None)
        problem = make_problem(rows, self._settings, self._metric, self._budget, level=level)
        clocks, every = {*problem.clocks.rising, *problem.clocks.premature}, plain_features(rows)
        features = tuple(
            each
            for each in every
            if each not in clocks and (keeps_ids or each.parts[0].column not in self._ids)
        )
        cv = CrossValidation(problem, features or every, rows, self._splits[:folds], math.inf)
        return _Tried(names, level, keeps_ids, cv, cv.run(params))


def _id_columns(rows: Dataset, schema: Schema) -> tuple[str, ...]:
    """Those by which a tree can learn an entity or a snapshot by heart."""
    found = []
    for name, column in zip(rows.columns.column_names, rows.columns.columns, strict=True):
        if name in rows.words:
            continue
        if name == schema.time:
            found += [name] * (len(pc.unique(column)) <= _FEW_TIMES)
        elif name in schema.entities or not (is_numeric(column.type) or pa.types.is_timestamp(column.type)):
            found += [name] * (len(pc.unique(column)) > _MANY_LEVELS)
    return tuple(found)
