"""Asks on a terminal for the one thing that a table cannot tell: how long its labels take."""

import sys
from collections.abc import Callable

import click
from msgspec import structs

from regrow.cli.progress import stop_spinner
from regrow.cli.terminal import say
from regrow.errors import SpecError, UnknownGapError
from regrow.spec.choices import Choices, as_length, with_setting
from regrow.storage.project import Project
from regrow.system.files import write_whole

_QUESTION = 'How long after a row\'s time is its label final? Such as 90d for "leaves within 90 days", or 0'


def asking_for_the_gap[Result](
    project: Project, choices: Choices, work: Callable[[Project, Choices], Result]
) -> Result:
    try:
        return work(project, choices)
    except UnknownGapError as error:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise
        stop_spinner()
        say([error.cause], err=True)
        delay = click.prompt(_QUESTION, value_proc=_checked, err=True)
    project = Project(project.folder)
    if project.outline() is not None:
        return work(project, structs.replace(choices, label_delay=delay))
    from regrow.spec.loading import parse_spec
    from regrow.spec.resolving import resolve

    text = with_setting(project.spec_text, "label_delay", delay)
    resolve(parse_spec(text))
    write_whole(project.spec_path, text.encode())
    return work(Project(project.folder), choices)


def _checked(answer: str) -> str | float:
    from regrow.tables.options import seconds

    try:
        if isinstance(length := as_length(answer.strip()), str):
            seconds(length, "label_delay")
    except SpecError as error:
        raise click.UsageError(str(error)) from None
    return length
