"""Parsed rows as a version reads them. A column's type may have been edited since it was made."""

import pyarrow as pa

from regrow.score.documents import Metadata
from regrow.tables.arrays import widened
from regrow.tables.options import ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import ParsedTable, parse_table


def retyped_for(metadata: Metadata, columns: pa.Table) -> ParsedTable:
    """Those of the version's inputs that are among the columns, under its own types."""
    types, present = metadata.schema.all_types(), set(columns.column_names)
    wanted = {name: types[name] for name in metadata.preprocessing.encoder.inputs if name in present}
    raw = RawTable(widened(columns.select(list(wanted))), "the stored rows")
    return parse_table(raw, wanted, ReadOptions(decimal=".", as_written=metadata.schema.read.as_written))
