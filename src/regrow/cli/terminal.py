"""Printing text, and aligning it in columns."""

import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click

_UNBREAKABLE = "\0"  # `printable` leaves none in the text


def say(lines: Iterable[str], *, err: bool = False, wrap: bool = True, dim: bool = False) -> None:
    """Lines are wrapped only on a terminal, so that a log or a pipe gets each one whole."""
    text = printable("\n".join(lines))
    if wrap and (sys.stderr if err else sys.stdout).isatty():
        text = "\n".join(wrapped(line, shutil.get_terminal_size().columns) for line in text.split("\n"))
    click.echo(click.style(text, dim=True) if dim else text, err=err)


def printable(text: str) -> str:
    """Escape control characters, so that text from a table cannot control the terminal."""
    return "".join(c if c.isprintable() or c in "\n\u3000" else repr(c)[1:-1] for c in text)


def wrapped(line: str, width: int) -> str:
    """Break a line between words, but never inside a `command`. In a table, the last column keeps its indent."""
    if len(line) <= width:
        return line
    last_column = max((gap.end() for gap in re.finditer(" {2,}", line)), default=0)
    parts = textwrap.wrap(
        re.sub("`[^`]*`", lambda command: command[0].replace(" ", _UNBREAKABLE), line),
        width,
        subsequent_indent=" " * (last_column if last_column < 0.6 * width else 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(parts).replace(_UNBREAKABLE, " ")


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """Rows as lines, aligned."""
    cells = [["" if cell is None else " ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells]


def facts(named: Mapping[str, object], indent: str = "  ") -> list[str]:
    """Names beside their values. Empty ones are left out."""
    return columns([(name, fact) for name, fact in named.items() if fact], indent)


def shown_path(path: str | Path) -> str:
    return str(Path(path).relative_to(Path.cwd()) if Path(path).is_relative_to(Path.cwd()) else path)


def suggested(folder: Path, words: str) -> str:
    """A command that works from the folder that the user is in."""
    where = "" if folder == Path.cwd() else f" --project {shlex.quote(shown_path(folder))}"
    return f"`regrow {words}{where}`"
