"""What all commands share: --project and --json, progress on standard error, and exit statuses."""

import errno
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from regrow.errors import RegrowError
from regrow.storage.project import Project

USER_CAN_FIX = 2
INTERRUPTED = 130

_OS_FIXES = {
    errno.ENOSPC: "Free some space and run the command again; nothing that was stored is lost.",
    errno.EDQUOT: "Free some space and run the command again; nothing that was stored is lost.",
    errno.EFBIG: "Raise the limit on file size and run the command again; nothing that was stored is lost.",
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "Check its permissions."),
    **dict.fromkeys([errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG], "Check the path."),
}


@dataclass(frozen=True)
class Answer:
    data: object
    """What --json prints."""
    lines: Iterable[str]
    """What a person reads."""


def command(
    parent: click.Group, name: str | None = None, **settings: Any
) -> Callable[[Callable[..., Answer]], click.Command]:
    """A command whose function takes the project first, and returns its answer."""

    def decorate(function: Callable[..., Answer]) -> click.Command:
        @wraps(function)
        def run(project: Path | None, as_json: bool, **options: Any) -> None:
            _log_to_standard_error()
            try:
                answer = function(Project(project or settings.get("default_project", ".")), **options)
            except (RegrowError, OSError) as error:
                _fail(error, as_json)
            except KeyboardInterrupt:
                click.echo("\nInterrupted. Nothing that was stored is lost.", err=True)
                sys.exit(INTERRUPTED)
            else:
                click.echo(
                    msgspec.json.encode(answer.data) if as_json else printable("\n".join(answer.lines))
                )

        made = parent.command(name)(run)
        made.params += [
            click.Option(
                ["--project"],
                type=click.Path(file_okay=False, path_type=Path),
                metavar="DIR",
                help=f"The project's folder [default: {settings.get('default_project', 'this one')}].",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        ]
        return made

    return decorate


def _fail(error: RegrowError | OSError, as_json: bool) -> None:
    message = str(error)
    if isinstance(error, OSError):
        if error.errno not in _OS_FIXES:
            raise error
        message = f"{error.filename or 'Writing a file failed'}: {error.strerror}. {_OS_FIXES[error.errno]}"
    click.echo(f"Error: {printable(message)}", err=True)
    if as_json:
        click.echo(msgspec.json.encode({"error": message}))
    sys.exit(USER_CAN_FIX)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\u3000" else repr(c)[1:-1] for c in text)


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """Rows as lines, aligned."""
    cells = [["" if cell is None else " ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.secho(prefix + printable(record.getMessage()), err=True, dim=not prefix)


def _log_to_standard_error() -> None:
    logger = logging.getLogger("regrow")
    logger.handlers, logger.propagate = [_Progress()], False
    logger.setLevel(logging.INFO)
