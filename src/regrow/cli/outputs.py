"""predict, report and export: the commands that write a file from a version."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import (
    PATH,
    column_option,
    complete_versions,
    output_option,
    threads_option,
    version_argument,
)
from regrow.cli.terminal import shown_path
from regrow.errors import SpecError
from regrow.figures import count
from regrow.storage.project import Project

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


@command(
    "regrow predict new.csv -o scores.csv", "regrow predict new.csv -o why.parquet --keep name --explain"
)
@click.argument("file", type=PATH, required=False)
@click.option("--at", metavar="TIME", help="With no FILE: score as of this time [default: the newest event].")
@output_option("Where the scores go: a .csv, .tsv or .parquet file.", required=True)
@click.option(
    "--version", metavar="V", shell_complete=complete_versions, help="Such as v3 [default: the champion]."
)
@column_option("--keep", "Columns to pass through, beside the key.", many=True)
@click.option("--explain", is_flag=True, help="Add SHAP values.")
@click.option("--raw", is_flag=True, help="Add raw scores, before the link.")
@click.option("--leaves", is_flag=True, help="Add each tree's leaf index.")
@click.option("--trees", type=click.IntRange(min=1), metavar="N", help="Use only the first N rounds.")
@threads_option
def predict(
    project: Project,
    file: Path | None,
    at: str | None,
    output: Path,
    version: str | None,
    keep: tuple[str, ...],
    threads: int | None,
    **extras: Any,
) -> Answer:
    """Score a file of any size.

    --project may also be an exported bundle. A project that is made from a log needs no FILE: it scores every entity.
    """
    from regrow.api import load
    from regrow.pipeline.predict import predict_entities, predict_file
    from regrow.score.outputs import Outputs

    model = load(project.folder, version)
    if file is None:
        scored = predict_entities(project, model, at, output, Outputs(keep, **extras), threads=threads)
    elif at is None:
        scored = predict_file(project, model, file, output, Outputs(keep, **extras), threads=threads)
    else:
        raise SpecError("A FILE has each row's own time. Leave out --at, or leave out the FILE.")
    summary = f"Scored {count(scored.rows, 'row')} with {scored.version}: {scored.output}"
    return Answer(scored, [summary], warnings=scored.warnings)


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
@click.option("--no-history", is_flag=True, help="Leave earlier rows and events out of a bundle or a pickle.")
def export(project: Project, version: str | None, form: str | None, output: Path, no_history: bool) -> Answer:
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
    from regrow.storage.history_cache import HistoryCache
    from regrow.storage.registry.versions import open_version

    bundle, path = open_version(project, version), output.expanduser().resolve()
    if path.is_relative_to(project.state.resolve()) or path in (project.spec_path, project.suite_path):
        raise SpecError(f"{output} is one of the project's own files. Give -o another name.")
    history = None if no_history else HistoryCache(project, bundle)
    exported = formats.export(
        bundle, form or _FORMAT_OF_SUFFIX.get(path.suffix.lower(), "bundle"), path, history
    )
    summary = f"Exported {exported.version} as {exported.format}: {shown_path(path)}"
    return Answer(exported, [summary, _HOW_TO_USE[exported.format]], warnings=exported.warnings)
