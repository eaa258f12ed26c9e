"""A text file, gzipped or not, as blocks of whole lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import chardet

from regrow.errors import DataError
from regrow.tables import limits

BLOCK = 8 * limits.MIB
_SHORTEST_BLOCK = 1 << 16  # The last block must hold the whole footer.
_DETECTION_BYTES = 16 * limits.MIB
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030"]


def file_blocks(path: Path, encoding: str | None) -> Iterator[tuple[str, bool]]:
    """Each block of the file's text, and whether it is the last one."""
    try:
        with path.open("rb") as file:
            binary = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            encoding = (
                encoding
                or chardet.detect(
                    binary.read(_DETECTION_BYTES + 1),
                    max_bytes=_DETECTION_BYTES,
                    include_encodings=_ENCODINGS,
                )["encoding"]
            )
            if encoding is None:
                raise not_text(path.name)
            binary.seek(0)
            with io.TextIOWrapper(binary, encoding, newline="") as stream:
                block = _next_block(stream, path.name).removeprefix("\ufeff")
                while len(following := _next_block(stream, path.name)) >= min(_SHORTEST_BLOCK, BLOCK):
                    limits.check_ratio(binary.tell(), file.tell(), path.name)
                    yield block, False
                    block = following
                yield block + following, True
    except UnicodeError:
        raise DataError(
            f"{path.name} is not {encoding} text throughout. If the file is complete, "
            'name its encoding under [read] in regrow.toml, such as encoding = "cp1252".'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path.name} is cut short or damaged ({error}). Export or copy it again.") from None


def _next_block(stream: IO[str], source: str) -> str:
    block, rest_of_line = stream.read(BLOCK), stream.readline(limits.MAX_LINE)
    # A block is shorter than the limit, so only its last line can be too long.
    if len(block) - max(block.rfind("\n"), block.rfind("\r")) + len(rest_of_line) > limits.MAX_LINE:
        raise limits.line_too_long(source)
    return block + rest_of_line


def not_text(source: str) -> DataError:
    return DataError(
        f"{source} does not look like a table. Use CSV, TSV, Parquet, JSON Lines or xlsx; "
        "if it is text, name its encoding under [read] in regrow.toml."
    )
