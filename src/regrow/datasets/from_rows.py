"""From parsed rows under a schema to examples."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import require_learnable
from regrow.errors import DataError
from regrow.tables.compact import widen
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
    """A row whose group is missing stands alone."""
    groups = widen(groups)
    distinct = pc.unique(groups).drop_null()
    codes = pc.index_in(groups, distinct).fill_null(-1).to_numpy().astype(np.int64)
    alone = codes < 0
    codes[alone] = len(distinct) + np.arange(alone.sum())
    return codes


def require_enough_rows(
    task: Task, labels: np.ndarray, groups: np.ndarray | None, source: str, unsettled: int = 0
) -> None:
    """Refuse labelled rows that cannot make a model, naming where they came from."""
    try:
        require_learnable(task, labels, groups)
    except DataError as error:
        waiting = f" label_delay holds back {unsettled:,} more rows." if unsettled else ""
        raise DataError(f"{source}: {error}{waiting}") from None
