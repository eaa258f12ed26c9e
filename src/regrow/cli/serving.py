"""regrow serve: the Prefect UI and the schedules."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import FOLDER
from regrow.cli.terminal import facts
from regrow.clock import now, show_span
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.deployments.serving import ServedProject, Serving


@command("regrow serve", "regrow serve churn/ fraud/ --port 4300", endless=True)
@click.argument("folders", metavar="[DIR...]", nargs=-1, type=FOLDER)
@click.option(
    "--port",
    type=click.IntRange(1, 65_535),
    default=4200,
    metavar="N",
    help="The UI's port, on 127.0.0.1 [default: 4200].",
)
def serve(project: Project, folders: tuple[Path, ...], port: int) -> NoReturn:
    """Run Prefect's UI and the projects' schedules, until stopped.

    Schedules are cron lines under [schedule] in regrow.toml, such as retrain = "0 3 * * *". A retrain takes
    its new rows from that file's sources, such as ["incoming/*.csv"].
    """
    from regrow.deployments import serving

    is_given = click.get_current_context().params["project"] is not None
    named = [*([project] if is_given or not folders else []), *map(Project, folders)]

    def say_ready(ready: Serving) -> None:
        """Print the answer now, because this command does not return."""
        Answer(ready, _lines(ready), wrap=False).show()

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serving.serve(list({each.folder: each for each in named}.values()), port, say_ready)
    sys.exit(0)


def _lines(ready: Serving) -> Iterator[str]:
    yield f"Prefect's UI is at {ready.url}"
    yield f"For its password, run: cat {shlex.quote(ready.password_file)}"
    for project in ready.projects:
        yield f"\n{project.name} ({project.folder})"
        if project.error:
            yield f"  {project.error} The other projects are served meanwhile."
            continue
        flows = {flow: _next_run(project, flow) for flow in ("retrain", "score", "monitor")}
        sources = (
            ", ".join(project.sources) or "none in regrow.toml, so new rows come only by `regrow ingest`"
        )
        yield from facts({**flows, "sources": sources})
        if not project.schedule.cron_lines():
            yield '  To schedule one, add to regrow.toml under [schedule], for example: retrain = "0 3 * * *"'
    yield "\nEdits to regrow.toml take effect as you save them. Ctrl-C stops."


def _next_run(project: ServedProject, flow: str) -> str:
    schedule, moment = project.schedule, now()
    if flow not in schedule.cron_lines():
        return "only when run from the UI"
    due = schedule.next_due(flow, moment)
    wait = f"next due in {show_span((due - moment).total_seconds())}" if due else "never due"
    return f"{schedule.cron_lines()[flow]} ({schedule.time_zone}), {wait}"
