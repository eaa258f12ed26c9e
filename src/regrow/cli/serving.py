"""serve."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click
import msgspec

from regrow.cli.common import columns, command, printable
from regrow.cli.root import cli
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.deployments.serving import Serving


@command(cli)
@click.argument("folders", metavar="[DIR...]", nargs=-1, type=click.Path(file_okay=False, path_type=Path))
@click.option("--port", type=click.IntRange(1, 65_535), default=4200, metavar="N", help="[default: 4200]")
def serve(project: Project, folders: tuple[Path, ...], port: int) -> NoReturn:
    """Run Prefect's UI and the projects' schedules, until stopped."""
    from regrow.deployments import serving

    given = click.get_current_context().params
    named = [*([project] if given["project"] or not folders else []), *map(Project, folders)]

    def say_ready(ready: "Serving") -> None:
        """The answer comes now, since there is no end to wait for."""
        click.echo(msgspec.json.encode(ready) if given["as_json"] else printable("\n".join(_lines(ready))))

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serving.serve(list({each.folder: each for each in named}.values()), port, say_ready)
    sys.exit(0)


def _lines(ready: "Serving") -> Iterator[str]:
    yield f"Prefect's UI is at {ready.url}"
    yield f"Its password is all that this prints: cat {shlex.quote(ready.password_file)}"
    for project in ready.projects:
        schedule, lines = project.schedule, project.schedule.cron_lines()
        yield f"\n{project.name} ({project.folder})"
        yield from columns(
            [
                (
                    flow,
                    f"{lines[flow]} ({schedule.time_zone})" if flow in lines else "only when run from the UI",
                )
                for flow in ("retrain", "score", "monitor")
            ],
            indent="  ",
        )
        if not lines:
            yield '  To schedule one, add to regrow.toml under [schedule], for example: retrain = "0 3 * * *"'
    yield "\nEdits to regrow.toml take effect as you save them. Ctrl-C stops."
