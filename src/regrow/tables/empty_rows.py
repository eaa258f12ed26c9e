"""Rows with no value at all. Each gets a score, but has nothing to learn from."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.spill import rows_of
from regrow.tables.raw import RawTable


def without_empty_rows(raw: RawTable) -> RawTable:
    empty = raw.sound_rows()
    for column in raw.cells.columns:
        blank = pc.ascii_is_space(column).fill_null(True) if column.type == pa.string() else column.is_null()
        empty &= blank.to_numpy()
        if not empty.any():
            return raw
    dropped_before = np.cumsum(empty)
    return replace(
        raw,
        cells=rows_of(raw.cells, np.flatnonzero(~empty)),
        broken={position - int(dropped_before[position]): why for position, why in raw.broken.items()},
        open_end=raw.open_end and not empty[-1],
        skipped=(*raw.skipped, "rows with no values"),
    )
