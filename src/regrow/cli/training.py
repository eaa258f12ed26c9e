"""init, train and ingest."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import PATH, budget_option, column_option, complete_metrics, threads_option
from regrow.cli.terminal import facts, shown_path, suggested
from regrow.storage.project import Project
from regrow.tables.kinds import Task

if TYPE_CHECKING:
    from regrow.pipeline.retrain.outcome import Run

_NEEDS_MORE_ROWS = {
    "no_new_rows",
    "rolled_back",
    "too_few_rows",
    "not_measurable",
    "may_be_worse",
    "may_be_luck",
}
_TARGET = 'What to predict: a column, or SQL such as "delay > 10".'
_CHOICES = [
    column_option("--time", "When a row happened; the latest rows are the holdout."),
    column_option("--key", "What names a row, so it can be corrected or labelled later.", many=True),
    column_option("--entity", "What comes back at other times, such as a customer.", "entities", many=True),
    click.option(
        "--label-delay", metavar="LENGTH", help="How long until a row's label is final, such as 90d or 0."
    ),
    click.option("--horizon", metavar="LENGTH", help="How long before its time a row is scored, such as 7d."),
    click.option(
        "--within",
        metavar="LENGTH",
        help="FILE is a log, and --target aggregates an entity's events over this long.",
    ),
    click.option(
        "--events",
        type=PATH,
        multiple=True,
        metavar="FILE",
        help="A table of events, such as orders. Repeatable.",
    ),
    column_option("--drop", "Columns not to learn from.", many=True),
    column_option("--categorical", "Numbers that are really codes.", many=True),
    column_option("--group", "What will be new when you predict; for ranking, the query."),
    click.option(
        "--task",
        type=click.Choice(get_args(Task)),
        metavar="TASK",
        help=f"{', '.join(get_args(Task))} [default: told from the target].",
    ),
    click.option(
        "--metric",
        metavar="NAME",
        shell_complete=complete_metrics,
        help="The metric to tune and evaluate with, such as auc or mae [default: logloss, rmse or ndcg@5].",
    ),
    click.option(
        "--positive",
        metavar="LABEL",
        help="The class to give the probability of [default: 1, true, yes, or the rarer].",
    ),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark: how to read 1,234."),
    click.option("--encoding", metavar="NAME", help="Such as latin-1 [default: detected]."),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
]


def _drafting_options(function: Callable[..., Answer]) -> Callable[..., Answer]:
    for option in reversed(_CHOICES):
        function = option(function)
    return function


@command("regrow init orders.csv --target late --time placed --key order_id")
@click.argument("file", type=PATH)
@column_option("--target", _TARGET)
@_drafting_options
def init(project: Project, file: Path, events: tuple[Path, ...], **choices: Any) -> Answer:
    """Draft regrow.toml and expectations.json from a table, to edit before training."""
    from regrow.cli.asking import asking_for_the_gap
    from regrow.pipeline.ingest.events import name_tables, with_event_tables
    from regrow.pipeline.init import start_project
    from regrow.spec.choices import Choices
    from regrow.spec.left_out import in_a_line, left_out
    from regrow.storage.source_files import existing_file

    event_files = name_tables(project, dict.fromkeys(existing_file(path).absolute() for path in events))
    drafted, _ = asking_for_the_gap(
        project,
        Choices(**choices),
        lambda at, chosen: start_project(at, file, chosen, event_files, to_train=False),
    )
    project = with_event_tables(Project(project.folder), event_files)
    spec, schema = project.spec, project.schema
    unvarying, remarks = (drafted.unvarying(schema), drafted.remarks()) if drafted else ({}, [])
    features = [name for name in schema.features if name not in unvarying]
    unused = left_out(schema, unvarying)
    warnings = [
        leak.reason
        for leak in (drafted.leaks if drafted else ())
        if leak.column in features and leak.column not in spec.entities
    ]
    if drafted and spec.columns.datetime and not spec.time:
        from regrow.evaluate.random_split import random_split_warning
        from regrow.pipeline.retrain.screening import small_model

        warnings += filter(None, [random_split_warning(drafted.kept_rows(schema), small_model)])
    positive = f", positive class {spec.positive!r}" if spec.task == "binary" else ""
    overview = {
        "target": f"{spec.target} ({spec.task}{positive}), by {spec.metric}",
        "features": len(features),
        "left out": in_a_line(unused),
        "entities": ", ".join(spec.entities),
        "events": ", ".join(spec.events),
        "segments": ", ".join(spec.segments),
        "sources": ", ".join(spec.sources),
    }
    lines = [
        f"Drafted {shown_path(project.spec_path)}{f' and {project.suite_path.name}' if drafted else ''}.",
        *(f"Check: {warning}" for warning in warnings),
        *facts(overview),
        *(f"Note: {note}" for note in remarks),
        f"Look it over, then run {suggested(project.folder, 'train')}.",
    ]
    data = {
        "spec": str(project.spec_path),
        **{
            name: getattr(spec, name)
            for name in ("target", "task", "metric", "classes", "positive", "drop", "entities", "segments")
        },
        "features": features,
        "left_out": unused,
        "worries": warnings,
        "notes": remarks,
    }
    return Answer(data, lines)


@command(
    "regrow train customers.csv --target churn",
    'regrow train flights.csv --target "delay > 15" --time departure --budget 300',
    'regrow train orders.csv --time placed --entity customer --target "count(*) = 0" --within 30d',
    "regrow train next_month.csv",
    "regrow ingest may.csv june.csv && regrow train",
    if_interrupted="The same command carries on from there.",
)
@click.argument("file", type=PATH, required=False)
@column_option("--target", _TARGET)
@budget_option("Time for learning [default: 60, or the spec's].")
@threads_option
@click.option("--force", is_flag=True, help="Retrain though nothing is new; never past the gate.")
@_drafting_options
def train(
    project: Project,
    file: Path | None,
    budget: float | None,
    threads: int | None,
    force: bool,
    events: tuple[Path, ...],
    **choices: Any,
) -> Answer:
    """Ingest what is new, train a model, and promote it if it holds up.

    FILE is CSV, Parquet, JSON Lines or xlsx, or a folder of them. The first run drafts the spec, regrow.toml,
    from FILE, --target and the options from --time to --sheet. After that, edit the spec to change them.
    """
    from regrow.cli.asking import asking_for_the_gap
    from regrow.deployments import training
    from regrow.spec.choices import Choices

    run = asking_for_the_gap(
        project,
        Choices(**choices),
        lambda at, chosen: training.train(
            at,
            file,
            chosen,
            events=[(None, each) for each in events],
            budget=budget,
            threads=threads,
            force=force,
        ),
    )
    return Answer(run, [*run_summary(run), *_next_steps(run)])


@command("regrow ingest may.csv june.csv")
@click.argument("files", type=PATH, nargs=-1, required=True, metavar="FILE...")
def ingest(project: Project, files: tuple[Path, ...]) -> Answer:
    """Check and store rows: new ones, corrections, late labels or events. Trains nothing."""
    from regrow.pipeline.ingest.tables import ingest_files
    from regrow.storage.records import read_store_summary

    project.require_spec()
    receipts = ingest_files(project, files)
    store = read_store_summary(project)
    waiting = (
        f" {store.quarantined:,} wait in quarantine: see {suggested(project.folder, 'data quarantine')}."
        if store.quarantined
        else ""
    )
    lines = [
        *(f"Note: {note}" for receipt in receipts for note in receipt.notes),
        f"The store has {store.rows:,} rows.{waiting}",
    ]
    return Answer({"ingested": receipts, "rows": store.rows, "quarantined": store.quarantined}, lines)


def run_summary(run: Run) -> list[str]:
    if run.decision == "skipped":
        return [f"skipped: {run.reason}", *(f"Note: {note}" for note in run.notes)]
    paths = {
        "model": Project(run.project).versions / str(run.version),
        "C library": run.library,
        "report": run.report,
    }
    return [
        "",
        *(f"Check: {warning}" for warning in run.worries),
        f"{run.version} {run.decision}: {run.reason}",
        *facts({**run.facts(), **{name: path and shown_path(str(path)) for name, path in paths.items()}}),
        *(f"Note: {note}" for note in run.notes),
    ]


def _next_steps(run: Run) -> list[str]:
    """What to do after a first model, or after a verdict that had too little evidence."""
    folder = Path(run.project)
    scored = "" if Project(folder).spec.within is not None else "FILE "
    if run.code == "first_model":
        return [
            f"Next: {suggested(folder, 'report')} shows it in full, "
            f"and {suggested(folder, f'predict {scored}-o scores.csv')} scores with it."
        ]
    if run.code in _NEEDS_MORE_ROWS and run.champion:
        return [
            "Next: train again when more rows have come; these will count then too. "
            f"{suggested(folder, f'promote {run.version}')} makes it the champion anyway."
        ]
    return []
