"""What all commands share: --project and --json, examples, errors and exit statuses."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from regrow.cli.parameters import FOLDER
from regrow.cli.progress import progress
from regrow.cli.terminal import say
from regrow.errors import RegrowError, explaining_os_errors
from regrow.storage.project import Project

USER_CAN_FIX = 2
INTERRUPTED = 130


@dataclass(frozen=True)
class Answer:
    data: object
    """What --json prints."""
    lines: Iterable[str]
    """What a person reads."""
    wrap: bool = True
    warnings: Sequence[str] = ()

    def show(self) -> None:
        if self.warnings:
            say([f"Warning: {warning}" for warning in self.warnings], err=True)
        if wants_json():
            click.echo(msgspec.json.encode(self.data))
        else:
            say(self.lines, wrap=self.wrap)


def wants_json() -> bool:
    return bool(click.get_current_context().params["as_json"])


class Command(click.Command):
    """A command with examples. They are shown in its help, and after an error about missing or extra arguments."""

    examples: Sequence[str] = ()

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            formatter.write(f"\nExamples:{self._listed_examples()}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            message = error.format_message()
            if as_json:
                click.echo(msgspec.json.encode({"error": message}))
            if self.examples and type(error) in (click.UsageError, click.MissingParameter):
                message = f"{message.removesuffix('.')}. For example:{self._listed_examples()}"
            raise click.UsageError(message, ctx) from None

    def _listed_examples(self) -> str:
        return "".join(f"\n  {example}" for example in self.examples)


def command(
    *examples: str,
    name: str | None = None,
    group: click.Group | None = None,
    default_project: str | None = None,
    endless: bool = False,
    if_interrupted: str = "",
) -> Callable[[Callable[..., Answer]], Command]:
    """A command whose function takes the project first, and returns its answer."""

    def decorate(function: Callable[..., Answer]) -> Command:
        @wraps(function)
        def run(project: Path | None, as_json: bool, **options: Any) -> None:
            try:
                with explaining_os_errors(), progress(endless=endless):
                    answer = function(Project(project or default_project or "."), **options)
            except RegrowError as error:
                say([f"Error: {error}"], err=True)
                if as_json:
                    click.echo(msgspec.json.encode({"error": str(error)}))
                sys.exit(USER_CAN_FIX)
            except KeyboardInterrupt:
                say([f"\nInterrupted. Nothing that was stored is lost. {if_interrupted}".rstrip()], err=True)
                sys.exit(INTERRUPTED)
            answer.show()

        result = click.command(name, cls=Command)(run)
        result.examples, result.short_help = examples, result.get_short_help_str(limit=100)
        project_help = f"The project's folder [default: {default_project or 'this one'}]."
        result.params += [
            click.Option(["--project"], type=FOLDER, metavar="DIR", help=project_help),
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        ]
        if group:
            group.add_command(result)
        return result

    return decorate
