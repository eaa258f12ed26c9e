"""regrow report: the HTML report of a version or of a file."""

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
    from regrow.pipeline import reports

    output = output and output.absolute()
    if data:
        from regrow.pipeline.data.report import write_data_report

        path = write_data_report(project, data, target, output)
    else:
        version = reports.reported_version(project, version).version
        if full:
            reports.study_version(project, version)
        if tree is None:
            path = reports.write_report(project, version, output)
        else:
            path = reports.write_tree(project, version, tree, output)
    has_desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if has_desktop and sys.stdout.isatty() and output is None:
        click.launch(str(path))
    return Answer({"version": version, "report": str(path)}, [shown_path(path)])
