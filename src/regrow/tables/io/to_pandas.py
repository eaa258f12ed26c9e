"""A raw table as a pandas frame with inferred types."""

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.tables.arrays import null_where
from regrow.tables.kinds import ColumnType
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.inference import infer_options, infer_types
from regrow.tables.raw import RawTable


def to_dataframe(raw: RawTable, options: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """The frame, and a warning for each kind of data that was lost."""
    types = infer_types(raw, options)
    options = infer_options(raw, options, types)
    intact = raw.intact_rows()
    warnings = []
    if raw.broken:
        position, why = min(raw.broken.items())
        warnings.append(
            f"{raw.source}: {len(raw.broken):,} of the rows were read as empty. In row {position + 1:,}, {why}."
        )
    columns = {}
    for name, kind in types.items():
        parsed = parse_column(raw, name, kind, options)
        if len(bad := parsed.bad[intact[parsed.bad]]):
            warnings.append(
                f"{raw.source}, column {name!r}: {len(bad):,} of the cells cannot be read as {kind} and "
                f"became missing, such as {raw.cells[name][bad[0]].as_py()!r} in row {bad[0] + 1:,}."
            )
        columns[name] = _series(
            null_where(pa.array(~intact), parsed.values) if raw.broken else parsed.values, kind
        )
    return pd.DataFrame(columns, copy=False), warnings


def _series(values: pa.ChunkedArray, kind: ColumnType) -> pd.Series:
    if kind not in ("number", "boolean"):
        return values.to_pandas().copy()
    numbers = values.to_numpy()
    if kind == "boolean":
        return pd.Series(numbers).astype("boolean" if values.null_count else bool)
    is_whole = not values.null_count and all(
        (np.abs(part) <= 2**53).all() and (part == np.rint(part)).all() for part in (numbers[:100], numbers)
    )
    return pd.Series(numbers.astype(np.int64 if is_whole else np.float64), copy=False)
