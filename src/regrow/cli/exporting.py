"""export."""

import logging
from pathlib import Path

import click

from regrow.cli.common import Answer, command
from regrow.cli.root import cli
from regrow.errors import SpecError
from regrow.storage.project import Project

log = logging.getLogger(__name__)

_HOW_TO_USE = {
    "bundle": "Load it with regrow.load, or give it to `regrow predict` as --project.",
    "lightgbm": "LightGBM loads it. Its line that starts with `regrow:` holds the encoding and labels, as JSON.",
    "json": 'It is LightGBM\'s dump. Its key "regrow" holds the encoding and labels.',
    "pickle": "Load it with pickle.load, under this version of regrow.",
    "treelite": "treelite.Model.deserialize loads it. Its attributes hold the encoding and labels, as JSON.",
    "c": "Its README.md shows how to build and call it.",
    "so": "Call regrow_score with a row's named cells. `--format c` writes its header, regrow.h.",
}


@command(cli)
@click.argument("version", required=False)
@click.option("--format", "form", type=click.Choice(list(_HOW_TO_USE)), default="bundle", show_default=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    metavar="PATH",
    help="A folder for bundle and c (or a .zip for c); else a file.",
)
def export(project: Project, version: str | None, form: str, output: Path) -> Answer:
    """Write a version, by default the champion, for use outside its project."""
    from regrow.export import formats
    from regrow.storage.registry import open_version

    bundle, path = open_version(project, version), output.expanduser().resolve()
    if path.is_relative_to(project.state.resolve()) or path in (project.spec_path, project.suite_path):
        raise SpecError(f"{output} is one of the project's own files. Give -o another name.")
    exported = formats.export(bundle, form, path)
    for warning in exported.warnings:
        log.warning("%s", warning)
    return Answer(exported, [f"Exported {exported.version} as {form}: {exported.output}", _HOW_TO_USE[form]])
