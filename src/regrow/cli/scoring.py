"""regrow predict: scoring a file."""

import logging
from pathlib import Path
from typing import Any

import click

from regrow.cli import candidates
from regrow.cli.command import Answer, command
from regrow.cli.parameters import PATH, column_option, output_option, threads_option
from regrow.figures import count
from regrow.storage.project import Project

log = logging.getLogger(__name__)


@command(
    "regrow predict new.csv -o scores.csv", "regrow predict new.csv -o why.parquet --keep name --explain"
)
@click.argument("file", type=PATH)
@output_option("Where the scores go: a .csv, .tsv or .parquet file.", required=True)
@click.option(
    "--version", metavar="V", shell_complete=candidates.versions, help="Such as v3 [default: the champion]."
)
@column_option("--keep", "Columns to pass through, beside the key.", many=True)
@click.option("--explain", is_flag=True, help="Add SHAP values.")
@click.option("--raw", is_flag=True, help="Add raw scores, before the link.")
@click.option("--leaves", is_flag=True, help="Add each tree's leaf index.")
@click.option("--trees", type=click.IntRange(min=1), metavar="N", help="Use only the first N rounds.")
@threads_option
def predict(
    project: Project,
    file: Path,
    output: Path,
    version: str | None,
    keep: tuple[str, ...],
    threads: int | None,
    **extras: Any,
) -> Answer:
    """Score a file of any size.

    --project may also be an exported bundle.
    """
    from regrow.api import load
    from regrow.pipeline.predict import predict_file
    from regrow.score.outputs import Outputs

    model = load(project.folder, version)
    scored = predict_file(project, model, file, output, Outputs(keep, **extras), threads=threads)
    for warning in scored.warnings:
        log.warning("%s", warning)
    return Answer(scored, [f"Scored {count(scored.rows, 'row')} with {scored.version}: {scored.output}"])
