"""A text file, gzipped or not, as blocks of whole lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from regrow.errors import DataError
from regrow.tables import limits

BLOCK = 8 * limits.MIB
_TAIL = 1 << 16
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030"]


def file_blocks(path: Path, encoding: str | None) -> Iterator[tuple[str, bool]]:
    """The file's text, as `blocks` cuts it."""
    try:
        encoding = encoding or _encoding(path)
        with _open(path) as binary, io.TextIOWrapper(binary, encoding, newline="") as stream:
            yield from blocks(stream, path.name)
    except UnicodeError:
        raise DataError(
            f"{path.name} is not {encoding} text throughout. If it was written to the end, "
            'name its encoding under [read] in regrow.toml, such as encoding = "cp1252".'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path.name} is cut short or damaged ({error}). Export or copy it again.") from None


def blocks(stream: IO[str], source: str) -> Iterator[tuple[str, bool]]:
    """Blocks of whole lines, each with whether it is the last. A short end joins the block before it."""
    block = _next_block(stream, source).removeprefix("\ufeff")
    while len(following := _next_block(stream, source)) >= min(_TAIL, BLOCK):
        yield block, False
        block = following
    yield block + following, True


def _next_block(stream: IO[str], source: str) -> str:
    most, rest_of_line = stream.read(BLOCK), stream.readline(limits.MAX_LINE)
    # A block is shorter than the limit, so only the line that it cuts can pass it.
    if len(most) - max(most.rfind("\n"), most.rfind("\r")) + len(rest_of_line) > limits.MAX_LINE:
        raise limits.line_too_long(source)
    return most + rest_of_line


def _encoding(path: Path) -> str:
    # All of a large file would not fit in memory, and its ASCII blocks say nothing.
    with _open(path) as binary:
        parts = iter(lambda: binary.read(limits.MIB) + binary.readline(limits.MIB), b"")
        data = next((part for part in parts if not part.isascii()), b"")
    encoding = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise not_text(path.name)
    return encoding


def not_text(source: str) -> DataError:
    return DataError(
        f"{source} does not look like a table. Use CSV, TSV, Parquet, JSON Lines or xlsx; "
        "if it is text, name its encoding under [read] in regrow.toml."
    )


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield file
            return
        with gzip.GzipFile(fileobj=file) as unpacked:
            yield io.BufferedReader(_Unpacking(unpacked, file, path.name), limits.MIB)


class _Unpacking(io.RawIOBase):
    """Stops a gzip file as soon as it has grown past the limit."""

    def __init__(self, unpacked: gzip.GzipFile, packed: IO[bytes], source: str) -> None:
        self._unpacked, self._packed, self._source = unpacked, packed, source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        limits.check_ratio(self._unpacked.tell(), self._packed.tell(), self._source)
        return self._unpacked.readinto(buffer)
