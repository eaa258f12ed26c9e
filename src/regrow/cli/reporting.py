"""report."""

import os
import sys
from pathlib import Path

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import PATH, column_option, output_option, version_argument
from regrow.cli.terminal import shown_path
from regrow.errors import SpecError
from regrow.storage.project import Project


@command("regrow report", "regrow report v3 -o v3.html", "regrow report --data customers.csv --target churn")
@version_argument
@click.option(
    "--full", is_flag=True, help="Train more, for learning and validation curves and null importances."
)
@click.option("--tree", type=int, metavar="N", help="Draw the Nth tree instead, as .png, .svg or .dot.")
@click.option("--data", type=PATH, metavar="FILE", help="Chart this file instead; needs no model.")
@column_option("--target", "With --data [default: the spec's, if there is one].")
@output_option("Where it goes [default: in .regrow/reports].", "FILE")
def report(
    project: Project,
    version: str | None,
    full: bool,
    tree: int | None,
    data: Path | None,
    target: str | None,
    output: Path | None,
) -> Answer:
    """Write a version's HTML report, and open it on a desktop.

    VERSION is by default the champion.
    """
    if sum([full, tree is not None, data is not None]) > 1:
        raise SpecError("--full, --tree and --data each make a different thing. Give one of them.")
    if data and version:
        raise SpecError(f"--data charts a file, not the version {version!r}. Give one of them.")
    if target and not data:
        raise SpecError("--target goes with --data FILE; a version has its own target.")
    if output and tree is None and output.suffix.lower() not in (".html", ".htm"):
        raise SpecError(f"A report cannot be written as {output.name!r}. End the name in .html.")
    output = output and output.absolute()
    if data:
        from regrow.pipeline.reports import write_data_report

        path = write_data_report(project, data, target, output)
    else:
        version, path = _of_version(project, version, full, tree, output)
    has_desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if has_desktop and sys.stdout.isatty() and output is None:
        click.launch(str(path))
    return Answer({"version": version, "report": str(path)}, [shown_path(path)])


def _of_version(
    project: Project, version: str | None, full: bool, tree: int | None, output: Path | None
) -> tuple[str, Path]:
    from regrow.pipeline.reports import reported_version, write_report, write_tree

    version = reported_version(project, version).version
    if full:
        from regrow.pipeline.reports import study_version

        study_version(project, version)
    if tree is not None:
        return version, write_tree(project, version, tree, output)
    return version, write_report(project, version, output)
