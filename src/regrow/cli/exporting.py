"""regrow export: a version for use outside its project."""

import logging
from pathlib import Path

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import PATH, output_option, version_argument
from regrow.cli.terminal import shown_path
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
_FORMAT_OF_SUFFIX = {
    ".txt": "lightgbm",
    ".json": "json",
    ".pkl": "pickle",
    ".pickle": "pickle",
    ".zip": "c",
    ".so": "so",
}


@command("regrow export -o churn-model", "regrow export v3 --format lightgbm -o model.txt")
@version_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_HOW_TO_USE)),
    metavar="FORMAT",
    help="One of those above [default: by PATH's extension, or bundle].",
)
@output_option("Where it goes.", "PATH", type=PATH, required=True)
def export(project: Project, version: str | None, form: str | None, output: Path) -> Answer:
    """Write a version, by default the champion, for use outside its project.

    \b
    bundle    a folder, for regrow.load and `regrow predict --project`
    pickle    a file with the loaded model, for this version of regrow
    c         a folder or .zip of C99 source that scores raw rows
    so        that source, built as a shared library
    lightgbm  LightGBM's text model; the caller encodes the rows
    json      LightGBM's dump; the same
    treelite  a treelite checkpoint; the same
    """
    from regrow.export import formats
    from regrow.storage.registry.versions import open_version

    bundle, path = open_version(project, version), output.expanduser().resolve()
    if path.is_relative_to(project.state.resolve()) or path in (project.spec_path, project.suite_path):
        raise SpecError(f"{output} is one of the project's own files. Give -o another name.")
    exported = formats.export(bundle, form or _FORMAT_OF_SUFFIX.get(path.suffix.lower(), "bundle"), path)
    for warning in exported.warnings:
        log.warning("%s", warning)
    summary = f"Exported {exported.version} as {exported.format}: {shown_path(path)}"
    return Answer(exported, [summary, _HOW_TO_USE[exported.format]])
