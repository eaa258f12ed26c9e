"""predict."""

import logging
from pathlib import Path
from typing import Any

import click

from regrow.cli.common import Answer, command
from regrow.cli.root import cli
from regrow.storage.project import Project

log = logging.getLogger(__name__)


@command(cli)
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="OUT",
    help="A .csv or .parquet file.",
)
@click.option("--version", metavar="V", help="[default: the champion]")
@click.option("--keep", metavar="COL,...", multiple=True, help="Columns to pass through, beside the key.")
@click.option("--explain", is_flag=True, help="Add SHAP values.")
@click.option("--raw", is_flag=True, help="Add raw scores, before the link.")
@click.option("--leaves", is_flag=True, help="Add each tree's leaf index.")
@click.option("--trees", type=click.IntRange(min=1), metavar="N", help="Use only the first N rounds.")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="[default: all cores]")
def predict(
    project: Project,
    file: Path,
    output: Path,
    version: str | None,
    keep: tuple[str, ...],
    threads: int | None,
    **extras: Any,
) -> Answer:
    """Score a file of any size. --project may also be an exported bundle."""
    from regrow.api import load
    from regrow.score.outputs import Outputs
    from regrow.storage.predictions import predict_file

    model = load(project.folder, version)
    scored = predict_file(project, model, file, output, Outputs(keep, **extras), threads=threads)
    for warning in scored.warnings:
        log.warning("%s", warning)
    return Answer(scored, [f"Scored {scored.rows:,} rows with {scored.version}: {scored.output}"])
