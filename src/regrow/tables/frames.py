"""pandas, Polars and Arrow frames."""

import sys
from typing import Any

import pyarrow as pa

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.raw import RawTable
from regrow.tables.typed import column_of, flat_table

_SOURCE = "the frame"


def read_frame(frame: Any) -> RawTable:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        limits.check_columns(frame.shape[1], _SOURCE)
        names, columns = _from_pandas(frame)
    elif hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
        names, columns = table.column_names, table.columns
    else:
        raise DataError(
            f"This {type(frame).__name__} is not a table. Pass a path, or a pandas, Polars or Arrow frame: "
            "columns are found by name."
        )
    if not names:
        raise DataError("The frame has no columns. Pass one that holds the table.")
    return RawTable(flat_table(names, columns, _SOURCE), _SOURCE)


def _from_pandas(frame: Any) -> tuple[list[str], list[pa.ChunkedArray]]:
    # A named index is a column that someone moved aside; an unnamed one only numbers the rows.
    index = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    named = [*index, *frame.items()]
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in named]
    return names, [_column(series) for _, series in named]


def _column(series: Any) -> pa.ChunkedArray:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _column(pd.Series(series.to_numpy()))
    stored = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    is_object = pd.api.types.is_object_dtype(stored)
    if is_object and stored is dtype and pd.api.types.infer_dtype(series) == "string":
        return pa.chunked_array([pa.array(series, pa.string(), from_pandas=True)])
    if is_object or stored.kind == "c" or isinstance(stored, pd.PeriodDtype | pd.IntervalDtype):
        return column_of(series.tolist())  # Arrow would refuse mixed objects, or coerce them with loss.
    column = pa.array(series, from_pandas=True)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
