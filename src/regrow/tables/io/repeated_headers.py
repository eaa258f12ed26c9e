"""Lines among the rows of a text file that are not rows: the headers of joined files, and their titles."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.io.header import Layout
from regrow.tables.raw import RawTable


def without_clutter(raw: RawTable, ragged: dict[int, int], layout: Layout) -> RawTable:
    """The rows of data, with a word on what was dropped and on why each ragged row is broken."""
    cells, width = raw.cells, len(layout.header)
    drop = np.zeros(len(cells), bool)
    skipped = list(raw.skipped)
    for position in _repeated_headers(cells, layout):
        drop[position] = True
        skipped.append("a repeated header")
        may_be_title = position - 1 in ragged or (position and layout.titles)
        if may_be_title and _is_title(cells, position - 1, ragged):
            drop[position - 1] = True
            skipped.append(f"the title {shorten(cells.column(0)[position - 1].as_py())!r}")
    dropped_before, needed = np.cumsum(drop), layout.needed_width
    broken = {
        position - int(dropped_before[position]): f"the line has {count} cells where the header has {width}"
        for position, count in ragged.items()
        if not drop[position] and not needed <= count <= width
    }
    cells = cells.filter(~drop) if drop.any() else cells
    return replace(raw, cells=cells, broken=broken, skipped=tuple(dict.fromkeys(skipped)))


def _repeated_headers(cells: pa.Table, layout: Layout) -> list[int]:
    """Positions of the rows that repeat the header, as where files were joined."""
    named = [(column, name) for column, name in enumerate(layout.header) if name]
    if len(named) < 2 or not len(cells):
        return []
    column, name = named[-1]
    candidates = pc.indices_nonzero(pc.starts_with(pc.ascii_ltrim_whitespace(cells.column(column)), name))
    for column, name in named:
        if not len(candidates):
            return []
        texts = pc.utf8_trim(cells.column(column).take(candidates), ' \t\ufeff"')
        candidates = candidates.filter(pc.equal(texts, name).combine_chunks())
    return candidates.to_pylist()


def _is_title(cells: pa.Table, position: int, ragged: dict[int, int]) -> bool:
    first, *others = (column[position].as_py() for column in cells.columns)
    return bool(first) and not any(others) and (position in ragged or " " in first)


def shorten(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."
