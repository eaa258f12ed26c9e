"""A first file is read to draft the spec, and ingested straight after. Its cells are handed from one to the other."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from regrow.storage.file_marks import stamp
from regrow.tables.io.folders import Location, located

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
    from regrow.tables.io.reading import read_filled

    state = _state_of(location := located(file))
    _kept.get({})[state] = raw = read_filled(location, options)
    return raw


def take_if_read(location: Location) -> "RawTable | None":
    return _kept.get({}).pop(_state_of(location), None)


def _state_of(location: Location) -> object:
    return Path(location).resolve(), stamp(location)
