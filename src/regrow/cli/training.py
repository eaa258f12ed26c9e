"""init, train and ingest."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from regrow.cli.common import Answer, columns, command
from regrow.cli.root import cli
from regrow.cli.summary import run_summary, shown_path
from regrow.storage.project import Project
from regrow.tables.kinds import Task

FILE = click.Path(path_type=Path)

_CHOICES = [
    click.option("--task", type=click.Choice(get_args(Task)), help="[default: told from the target]"),
    click.option("--metric", metavar="NAME", help="[default: logloss, rmse or ndcg@5]"),
    click.option("--time", metavar="COL", help="When a row happened; models are judged on the latest."),
    click.option("--key", metavar="COL,...", multiple=True, help="What names a row, so it can be corrected."),
    click.option("--group", metavar="COL", help="Rows that share it stay together; for ranking, the query."),
    click.option("--drop", metavar="COL,...", multiple=True, help="Columns not to learn from."),
    click.option("--categorical", metavar="COL,...", multiple=True, help="Numbers that are really codes."),
    click.option("--positive", metavar="LABEL", help="[default: 1, true, yes, or the rarer label]"),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option("--decimal", type=click.Choice([".", ","]), help="How to read 1,234."),
    click.option("--encoding", metavar="NAME", help="[default: detected]"),
    click.option("--sheet", metavar="NAME", help="Of a workbook."),
]


def _drafting_options(function: Callable[..., Answer]) -> Callable[..., Answer]:
    for option in reversed(_CHOICES):
        function = option(function)
    return function


@command(cli)
@click.argument("file", type=FILE)
@click.option(
    "--target", metavar="COL", required=True, help='What to predict: a column, or SQL such as "delay > 10".'
)
@_drafting_options
def init(project: Project, file: Path, **choices: Any) -> Answer:
    """Draft regrow.toml and expectations.json from a table."""
    from regrow.spec.choices import Choices
    from regrow.storage.starting import start_project

    drafted = start_project(project, file, Choices(**choices), to_train=False)
    spec, features = drafted.spec, project.schema.features
    doubts = [leak.reason for leak in drafted.leaks if leak.column in features]
    positive = f", positive class {spec.positive!r}" if spec.task == "binary" else ""
    lines = [
        f"Drafted {shown_path(project.spec_path)} and {project.suite_path.name}.",
        *(f"Check: {doubt}" for doubt in doubts),
        *columns(
            [
                ("target", f"{spec.target} ({spec.task}{positive}), by {spec.metric}"),
                ("features", len(features)),
            ],
            "  ",
        ),
        *(f"Note: {note}" for note in drafted.remarks()),
        "Look it over, then run `regrow train`.",
    ]
    described = {
        name: getattr(spec, name) for name in ("target", "task", "metric", "classes", "positive", "drop")
    }
    return Answer(
        {
            "spec": str(project.spec_path),
            **described,
            "features": features,
            "worries": doubts,
            "notes": drafted.remarks(),
        },
        lines,
    )


@command(cli)
@click.argument("file", type=FILE, required=False)
@click.option("--target", metavar="COL", help='What to predict: a column, or SQL such as "delay > 10".')
@click.option(
    "--budget", type=float, metavar="SECONDS", help="Time for learning [default: 60, or the spec's]."
)
@click.option("--threads", type=int, metavar="N", help="[default: all cores]")
@click.option("--force", is_flag=True, help="Retrain though nothing is new; never past the gate.")
@_drafting_options
def train(
    project: Project,
    file: Path | None,
    budget: float | None,
    threads: int | None,
    force: bool,
    **choices: Any,
) -> Answer:
    """Ingest what is new, train a model, and promote it if it holds up.

    With no regrow.toml yet, one is drafted from FILE and the options from --task on.
    """
    from regrow.deployments import training
    from regrow.spec.choices import Choices

    run = training.train(project, file, Choices(**choices), budget=budget, threads=threads, force=force)
    return Answer(run, run_summary(run))


@command(cli)
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="FILE...")
def ingest(project: Project, files: tuple[Path, ...]) -> Answer:
    """Check and store rows: new ones, corrections or late labels."""
    from regrow.storage import intake
    from regrow.storage.records import read_store_summary

    project.require_spec()
    receipts = intake.ingest(project, files)
    store = read_store_summary(project)
    waiting = (
        f" {store.quarantined:,} wait in quarantine: see `regrow data quarantine`."
        if store.quarantined
        else ""
    )
    lines = [
        *(f"Note: {note}" for receipt in receipts for note in receipt.notes),
        f"The store has {store.rows:,} rows.{waiting}",
    ]
    return Answer({"ingested": receipts, "rows": store.rows, "quarantined": store.quarantined}, lines)
