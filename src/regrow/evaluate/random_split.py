"""Measures how much a random split flatters, on a table that has dates and no time column."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import cut_holdout, sample
from regrow.evaluate.bootstrap import compare
from regrow.evaluate.label_checks.checker import Fit
from regrow.evaluate.metrics import get_metric
from regrow.figures import figure, percent
from regrow.tables.schema.instants import as_seconds

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 200, 20_000, 400_000
_MOST_COLUMNS = 3
_LATEST, _FLATTERS = 0.2, 0.03


def random_split_warning(dataset: Dataset, fit: Fit) -> str | None:
    """For the date column under which a random split flatters most, if it clearly does."""
    if dataset.times is not None or len(dataset) < _FEWEST_ROWS:
        return None
    return max(_flattering(dataset, fit), default=(0, None))[1]


def _flattering(dataset: Dataset, fit: Fit) -> Iterator[tuple[float, str]]:
    """Two models score half of the latest rows. One knows only earlier rows, the other the second half too."""
    metric, columns = get_metric(None, dataset.task), dataset.columns
    dates = [name for name in columns.column_names if pa.types.is_timestamp(columns[name].type)]
    dates = [name for name in dates if columns[name].null_count < len(columns) / 10][:_MOST_COLUMNS]
    for name in dates:
        rows = sample(dataset, max(min(_MOST_ROWS, _MOST_CELLS // columns.num_columns), 10 * _FEWEST_ROWS), 0)
        times = as_seconds(rows.columns[name]).to_numpy()
        if not np.nanmin(times) < np.nanmax(times):
            continue
        earlier, latest = cut_holdout(
            replace(rows, times=np.nan_to_num(times, nan=np.nanmin(times))), _LATEST, 0
        )
        if len(latest) < _FEWEST_ROWS / 5 or len(earlier) < len(latest) or not np.ptp(rows.target[earlier]):
            continue
        beside, scored = (latest[part] for part in cut_holdout(rows.take(latest), 0.5, 0))
        # As many rows for both, so that the gain is not that of more rows.
        mixed = np.r_[np.random.default_rng(0).permutation(earlier)[len(beside) :], beside]
        test = rows.take(scored)
        at_random, in_time = (
            fit(rows.take(np.sort(training)))(test.columns) for training in (mixed, earlier)
        )
        (versus,) = compare(metric, test, at_random, [(name, in_time)])
        flattered, honest = versus.challenger_score, versus.reference_score
        # Twice the interval, which covers the luck of the scored rows but not that of the two fits.
        if flattered is None or honest is None or 2 * (versus.gain.low or 0) <= abs(versus.gain.value or 0):
            continue
        if (excess := metric.loss(honest) / max(metric.loss(flattered), 1e-12) - 1) > _FLATTERS:
            yield (
                excess,
                (
                    f"A random split flatters the score. On the latest rows by {name!r}, a small model has "
                    f"{metric.name} {figure(flattered)} if it trains on rows picked at random, and {figure(honest)} if "
                    f"it trains on earlier ones: a loss that is {percent(excess)} higher. If you will predict later "
                    f'rows, set time = "{name}" in regrow.toml.'
                ),
            )
