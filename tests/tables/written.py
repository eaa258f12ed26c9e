"""Writing small files, and reading them back as plain lists."""

import pyarrow as pa

from regrow.tables.io.reading import read_raw
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_column
from regrow.tables.raw import RawTable


def write(folder, content, name="t.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, name="t.csv", **options):
    return read_raw(write(folder, content, name), ReadOptions(**options))


def column(values, given=None):
    return RawTable(pa.table({"x": pa.array(values, given)}), "the frame")


def parsed(raw, kind, name="x", **options):
    """The values, with "bad" for each unreadable cell."""
    result = parse_column(raw, name, kind, ReadOptions(**options))
    values = result.values.to_pylist()
    for position in result.bad:
        assert values[position] is None
        values[position] = "bad"
    return values
