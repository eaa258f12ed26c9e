"""From parsed rows and their schema to a dataset."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import require_learnable
from regrow.errors import DataError
from regrow.tables.arrays import widen
from regrow.tables.kinds import Task
from regrow.tables.schema.instants import as_seconds, remainder_in
from regrow.tables.schema.preparing import SideReader, add_features
from regrow.tables.schema.schema import Schema


def dataset_of(parsed: pa.Table, labels: np.ndarray, schema: Schema, sides: SideReader | None) -> Dataset:
    return Dataset(
        task=schema.target.task,
        columns=add_features(parsed, schema, schema.features, sides),
        target=labels,
        classes=len(schema.target.classes),
        times=as_seconds(parsed[schema.time], remainder_in(parsed)).to_numpy() if schema.time else None,
        groups=group_codes(parsed[schema.group]) if schema.group else None,
        weights=widen(parsed[schema.weight]).fill_null(0).to_numpy() if schema.weight else None,
    )


def group_codes(groups: pa.ChunkedArray) -> np.ndarray:
    """A row whose group is missing gets a group of its own."""
    groups = widen(groups)
    distinct = pc.unique(groups).drop_null()
    codes = pc.index_in(groups, distinct).fill_null(-1).to_numpy().astype(np.int64)
    alone = codes < 0
    codes[alone] = len(distinct) + np.arange(alone.sum())
    return codes


def require_enough_rows(
    task: Task, labels: np.ndarray, groups: np.ndarray | None, source: str, immature: int = 0
) -> None:
    """As `require_learnable`, and the error names the source of the rows."""
    try:
        require_learnable(task, labels, groups)
    except DataError as error:
        waiting = f" label_delay holds back {immature:,} more rows." if immature else ""
        raise DataError(f"{source}: {error}{waiting}") from None
