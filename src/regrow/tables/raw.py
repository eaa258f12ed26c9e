"""A table as its source wrote it, before any column has a type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from regrow.system.spill import rows_of
from regrow.tables.kinds import ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import Conventions


@dataclass(frozen=True)
class RawTable:
    cells: pa.Table  # text as written (an empty cell is null), or the flat types of a typed source
    source: str  # how messages name it
    conventions: Conventions = field(default_factory=Conventions)
    broken: Mapping[int, str] = field(default_factory=dict)  # row position -> why its cells may be misplaced
    open_end: bool = False  # the last line has no line break
    skipped: tuple[str, ...] = ()  # describes the lines below the header that are not rows
    unread: tuple[str, ...] = ()  # columns of the file that the caller did not ask for
    scratch: Path | None = None  # where large tables that are made from it go

    def intact_rows(self) -> np.ndarray:
        """A mask of the rows that are not broken."""
        intact = np.ones(len(self.cells), bool)
        intact[list(self.broken)] = False
        return intact

    def without(self, dropped: np.ndarray) -> RawTable:
        """The table without the rows in this mask."""
        if not dropped.any():
            return self
        shifts = np.cumsum(dropped)
        return replace(
            self,
            cells=rows_of(self.cells, np.flatnonzero(~dropped), self.scratch),
            broken={row - int(shifts[row]): why for row, why in self.broken.items() if not dropped[row]},
            open_end=self.open_end and not dropped[-1],
        )


def without_empty_rows(raw: RawTable) -> RawTable:
    empty = raw.intact_rows()
    for column in raw.cells.columns:
        blank = pc.ascii_is_space(column).fill_null(True) if column.type == pa.string() else column.is_null()
        empty &= blank.to_numpy()
        if not empty.any():
            return raw
    return replace(raw.without(empty), skipped=(*raw.skipped, "rows with no values"))


def with_conventions_of(raw: RawTable, types: Mapping[str, ColumnType]) -> RawTable:
    """Only numbers and dates show a file's conventions. A stray "17.4.10" or "3,8" does not."""
    separator, marks, orders = structs.astuple(raw.conventions)
    if not (marks or orders):
        return raw
    present = match_columns(types, [*raw.cells.column_names, *raw.unread])
    kinds = {column: types[name] for name, column in present.items()}
    marks = {name: mark for name, mark in marks.items() if kinds.get(name) == "number"}
    orders = {name: order for name, order in orders.items() if kinds.get(name) == "datetime"}
    return replace(raw, conventions=Conventions(separator, marks, orders))
