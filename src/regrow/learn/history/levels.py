"""Proposing a recent level for a numeric target to be learned relative to. Trees cannot follow a trend otherwise."""

from collections.abc import Iterator, Sequence

import numpy as np

from regrow.history.sources import reads_labels
from regrow.learn.history.pool import Pool
from regrow.tables.schema.history_features import Aggregate, Arithmetic, Grouping
from regrow.tables.schema.level import Level

_MOST_MISSING, _GROUPINGS = 0.3, 2
_LOWEST_SHARE, _LEAST_CUSHION, _OF_GRAIN = 0.1, 0.02, 0.3


def propose_levels(pool: Pool, names: Sequence[str], validation: np.ndarray) -> Iterator[list[Level]]:
    """For each form, the closest level of the closest groupings, and that of all rows."""
    target, scored = pool.rows.target, list[tuple[float, Level, Grouping]]()
    for name in names:
        feature = pool.features[name]
        if not isinstance(feature, Aggregate) or feature.grouping.other or feature.earlier:
            continue
        is_of_target = reads_labels(feature, pool.schema) and feature.statistic == "mean"
        is_amount = feature.grouping.events and feature.statistic in ("count", "sum", "mean")
        if (
            not (is_of_target or is_amount)
            or np.isnan(cells := pool.values(name))[validation].mean() > _MOST_MISSING
        ):
            continue
        fallback = float(np.nanmedian(cells))
        levels = np.nan_to_num(cells, nan=fallback)
        if is_of_target:
            miss = np.abs(target - levels)[validation].mean()
            scored.append((miss, Level(name, "difference", fallback), feature.grouping))
        if target.min() >= 0 and np.mean(levels < 0) < _LOWEST_SHARE and levels.mean() > 0:
            factor = target.mean() / levels.mean()
            cushion = _cushion(target / factor, cells)
            miss = np.abs(target - factor * levels)[validation].mean()
            scored.append((miss, Level(name, "ratio", fallback, cushion), feature.grouping))
    scored.sort(key=lambda entry: entry[0])
    for form in ("ratio", "difference"):
        closest: dict[Grouping, Level] = {}
        for _, level, grouping in scored:
            if level.form == form:
                closest.setdefault(grouping, level)
        if closest:
            yield list(
                dict.fromkeys(
                    [*list(closest.values())[:_GROUPINGS], *filter(None, [closest.get(Grouping())])]
                )
            )


def _cushion(target: np.ndarray, cells: np.ndarray) -> float:
    """A level next to 0 says little, and a ratio to it would be huge. The target is in the level's unit."""
    target, levels = target[~np.isnan(cells)], np.maximum(cells[~np.isnan(cells)], 0)
    is_low = levels <= np.quantile(levels, _LOWEST_SHARE)
    # For counts, this is the size of one count.
    grain = np.mean((target - levels) ** 2) / max(levels.mean(), target.mean())
    usual = np.median(levels[levels > 0])
    return float(
        max(
            target[is_low].mean() - levels[is_low].mean(),
            min(_OF_GRAIN * grain, usual),
            _LEAST_CUSHION * usual,
        )
    )


def relative_to(pool: Pool, names: Sequence[str], level: Level) -> dict[str, Arithmetic]:
    """The candidates that measure what the level does, each as its difference from it or its ratio to it."""
    own = pool.features[level.column]
    assert isinstance(own, Aggregate)
    statistics = ("mean", "min", "max") if own.statistic == "mean" else (own.statistic,)
    return {
        name: Arithmetic(feature, "/" if level.form == "ratio" else "-", own)
        for name in names
        if isinstance(feature := pool.features[name], Aggregate)
        and feature != own
        and (feature.value, feature.equals, feature.grouping.events)
        == (own.value, own.equals, own.grouping.events)
        and feature.statistic in statistics
        and not feature.grouping.other
    }
