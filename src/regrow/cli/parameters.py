"""Options and arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from regrow.cli import candidates

PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

version_argument = click.argument("version", required=False, shell_complete=candidates.versions)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="The most to use [default: all cores]."
)


def output_option(summary: str, metavar: str = "OUT", **settings: Any) -> Callable:
    return click.option("-o", "--output", metavar=metavar, help=summary, **{"type": FILE, **settings})


def column_option(name: str, summary: str, *, many: bool = False, **settings: Any) -> Callable:
    return click.option(
        name,
        metavar="COL,..." if many else "COL",
        multiple=many,
        help=summary,
        shell_complete=candidates.columns,
        **settings,
    )


def budget_option(summary: str, **settings: Any) -> Callable:
    return click.option("--budget", type=_seconds, metavar="SECONDS", help=summary, **settings)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a number of seconds above 0. Five minutes is 300.")
