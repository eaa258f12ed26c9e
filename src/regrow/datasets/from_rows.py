"""From parsed rows and their schema to a dataset."""

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.entities import entity_codes, group_codes
from regrow.datasets.gap import Gap
from regrow.datasets.splits import require_learnable
from regrow.errors import DataError
from regrow.history.computing import History
from regrow.history.rows import RowHistory
from regrow.history.sources import TIME
from regrow.tables.arrays import widen
from regrow.tables.kinds import Task, words_among
from regrow.tables.schema.instants import as_seconds, remainder_in
from regrow.tables.schema.preparing import SideReader, add_features
from regrow.tables.schema.schema import Schema


def dataset_of(
    parsed: pa.Table,
    labels: np.ndarray,
    schema: Schema,
    sides: SideReader | None,
    history: History | None = None,
) -> Dataset:
    times = as_seconds(parsed[schema.time], remainder_in(parsed)) if schema.time else None
    own_history = RowHistory(history, parsed.append_column(TIME, times)) if history else None
    if own_history and (written := schema.history_for(schema.features)):
        parsed = pa.table(
            [*parsed.columns, *own_history.columns(list(written.values()))], [*parsed.column_names, *written]
        )
    return Dataset(
        task=schema.target.task,
        columns=add_features(parsed, schema, schema.features, sides),
        target=labels,
        classes=len(schema.target.classes),
        times=None if times is None else times.to_numpy(),
        groups=group_codes(parsed[schema.group]) if schema.group else None,
        weights=widen(parsed[schema.weight]).fill_null(0).to_numpy() if schema.weight else None,
        gap=Gap(schema.label_delay or 0, schema.horizon or 0),
        entities=entity_codes([parsed[name] for name in schema.entity_columns]),
        segments=parsed.select(schema.segments) if schema.segments else None,
        history=own_history,
        words=words_among(schema.all_types()),
    )


def require_enough_rows(
    task: Task, labels: np.ndarray, groups: np.ndarray | None, source: str, immature: int = 0
) -> None:
    """As `require_learnable`, and the error names the source of the rows."""
    try:
        require_learnable(task, labels, groups)
    except DataError as error:
        waiting = f" label_delay holds back {immature:,} more rows." if immature else ""
        raise DataError(f"{source}: {error}{waiting}") from None
