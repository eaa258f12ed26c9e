"""A first file is read to draft the spec, and ingested straight after. Its cells are handed from one to the other."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regrow.tables.options import ReadOptions
    from regrow.tables.raw import RawTable

_kept: ContextVar[dict[object, "RawTable"]] = ContextVar("kept_files")


@contextmanager
def reading_once() -> Iterator[None]:
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def read_and_keep(file: Path, options: "ReadOptions") -> "RawTable":
    from regrow.tables.reading import read_filled

    state = _state_of(file)
    _kept.get({})[state] = raw = read_filled(file, options)
    return raw


def take_if_read(file: Path) -> "RawTable | None":
    return _kept.get({}).pop(_state_of(file), None)


def _state_of(file: Path) -> object:
    status = file.stat()
    return file.resolve(), status.st_size, status.st_mtime_ns
