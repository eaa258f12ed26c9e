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


def file_blocks(path: Path, encoding: str | None, quoted: bool) -> Iterator[tuple[str, bool]]:
    """The file's text, as `blocks` cuts it."""
    try:
        encoding = encoding or _encoding(path)
        with _open(path) as binary, io.TextIOWrapper(binary, encoding, newline="") as stream:
            yield from blocks(stream, path.name, quoted)
    except UnicodeError:
        raise DataError(
            f"{path.name} is not {encoding} text throughout. If it was written to the end, "
            'name its encoding under [read] in regrow.toml, such as encoding = "cp1252".'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path.name} is cut short or damaged ({error}). Export or copy it again.") from None


def blocks(stream: IO[str], source: str, quoted: bool) -> Iterator[tuple[str, bool]]:
    """Blocks of whole lines, each with whether it is the last. A short end joins the block before it."""
    block = _next_block(stream, source, quoted).removeprefix("\ufeff")
    while len(following := _next_block(stream, source, quoted)) >= min(_TAIL, BLOCK):
        yield block, False
        block = following
    yield block + following, True


def _next_block(stream: IO[str], source: str, quoted: bool) -> str:
    lines = [stream.read(BLOCK), _line(stream, source)]
    # An odd number of quotes suggests a cut inside a cell. The parser has the last word on that.
    quotes = sum(line.count('"') for line in lines if '"' in line) if quoted else 0
    room = limits.MAX_CELL
    while quotes % 2 and room > 0 and lines[-1]:
        lines.append(_line(stream, source))
        quotes += lines[-1].count('"')
        room -= len(lines[-1])
    return "".join(lines)


def _line(stream: IO[str], source: str) -> str:
    line = stream.readline(limits.MAX_LINE)
    if len(line) == limits.MAX_LINE:
        raise DataError(
            f"{source} has a line longer than the limit of {limits.MAX_LINE // limits.MIB} MiB. "
            "Write one row on each line, and leave out very large cells."
        )
    return line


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
