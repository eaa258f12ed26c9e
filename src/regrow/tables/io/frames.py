"""pandas, Polars and Arrow frames."""

import sys
from contextlib import suppress
from typing import Any

import pyarrow as pa

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.parse.typed import column_of, flat_table, flatten, stored_fields
from regrow.tables.raw import RawTable

_SOURCE = "the frame"


def read_frame(frame: Any) -> RawTable:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    fields = None
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        limits.check_columns(frame.shape[1], _SOURCE)
        names, columns = _from_pandas(frame)
    elif polars is not None and isinstance(frame, polars.DataFrame):
        names, columns = frame.columns, [_from_polars(series) for series in frame]
    elif hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
        # pandas passes on an unnamed index under such a name. It only numbers the rows.
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        names, columns, fields = table.column_names, table.columns, stored_fields(table.schema)
    else:
        raise DataError(
            f"This {type(frame).__name__} is not a table. Pass a path, or a pandas, Polars or Arrow frame: "
            "columns are found by name."
        )
    if not names:
        raise DataError("The frame has no columns. Pass one that holds the table.")
    return RawTable(flat_table(names, columns, _SOURCE, fields), _SOURCE)


def _from_pandas(frame: Any) -> tuple[list[str], list[pa.ChunkedArray]]:
    # A named index counts as a column. An unnamed one only numbers the rows.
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
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes
        levels = flatten(_column(dtype.categories)).combine_chunks()
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0)])
    is_object = pd.api.types.is_object_dtype(dtype)
    if is_object and pd.api.types.infer_dtype(series) == "string":
        with suppress(UnicodeEncodeError):
            return pa.chunked_array([pa.array(series, pa.string(), from_pandas=True)])
    if is_object or dtype.kind == "c" or isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        return column_of(series.tolist())  # Arrow would refuse mixed objects, or coerce them with loss.
    column = pa.array(series, from_pandas=True)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_polars(series: Any) -> pa.ChunkedArray:
    """Arrow has no type for 128-bit integers, and would get only the addresses of objects."""
    if not series.dtype.is_object():
        with suppress(pa.ArrowInvalid):
            return pa.chunked_array(series)
    return column_of(series.to_list())
