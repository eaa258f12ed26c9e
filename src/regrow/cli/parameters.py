"""Options and arguments that several commands take, and the values that Tab offers for them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from regrow.cli.startup import keep_pandas_from_arrow
from regrow.errors import RegrowError
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry

PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

type Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _completer(find: Callable[[click.Context], Mapping[str, str]]) -> Completer:
    """`find` gives each value with its description. In a list, only the last item is completed."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        try:
            found = find(context)
        except RegrowError, OSError:  # a project or a file that cannot be read offers none
            return []
        earlier, comma, start = typed.rpartition(",") if parameter.multiple else ("", "", typed)
        return [
            CompletionItem(earlier + comma + value, help=description)
            for value, description in found.items()
            if value.isprintable()
            and value.lower().startswith(start.lower())
            and value not in earlier.split(",")
        ]

    return complete


def _project(context: click.Context) -> Project:
    return Project(context.params.get("project") or ".")


@_completer
def complete_versions(context: click.Context) -> dict[str, str]:
    registry = read_registry(_project(context))
    return {
        entry.version: "the champion" if entry.version == registry.champion else entry.decision
        for entry in reversed(registry.versions)
        if not entry.pruned
    }


@_completer
def complete_columns(context: click.Context) -> dict[str, str]:
    """The columns of the file on the command line, or else of the spec."""
    # While an option lacks its value, click leaves the arguments unparsed.
    file = context.params.get("file") or context.params.get("data") or next(iter(context.args), None)
    if not file:
        return dict(_project(context).spec.columns.pairs())
    keep_pandas_from_arrow()
    from regrow.tables.io.reading import stream_raw

    return dict.fromkeys(next(stream_raw(Path(file), columns=())).unread, "")


@_completer
def complete_metrics(context: click.Context) -> dict[str, str]:
    from regrow.evaluate.metrics import NAMES

    tasks = [task for task in NAMES if context.params.get("task") in (task, None)]
    return {name: "" for task in tasks for name in NAMES[task]}


version_argument = click.argument("version", required=False, shell_complete=complete_versions)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="The most to use [default: all cores]."
)


def output_option(summary: str, metavar: str = "OUT", **settings: Any) -> Callable:
    return click.option("-o", "--output", metavar=metavar, help=summary, **{"type": FILE, **settings})


def column_option(name: str, summary: str, *keyword: str, many: bool = False, **settings: Any) -> Callable:
    return click.option(
        name,
        *keyword,
        metavar="COL,..." if many else "COL",
        multiple=many,
        help=summary,
        shell_complete=complete_columns,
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
