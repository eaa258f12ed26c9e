"""regrow data: the store's batches, quarantine and rows."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regrow.cli.command import Answer, command, wants_json
from regrow.cli.parameters import output_option, version_argument
from regrow.cli.terminal import columns
from regrow.errors import SpecError
from regrow.figures import count, figure
from regrow.storage.project import Project

if TYPE_CHECKING:
    import pyarrow as pa

_SUMMARY = "List, retract, erase and query stored rows; read trials and importances."
_SHOWN_ROWS = 50
_optional_output = output_option("Write all rows to a .csv, .tsv or .parquet file.")

_events_option = click.option(
    "--events", metavar="NAME", help="Of this event table [default: of the rows, or of their log]."
)

data = click.Group("data", help=_SUMMARY, short_help=_SUMMARY)


@command(group=data)
@_events_option
def batches(project: Project, events: str | None) -> Answer:
    """List the stored batches."""
    from regrow.storage.store.batches import list_batches

    found = list_batches(_store(project, events))
    rows = [
        (
            batch.batch,
            f"{batch.stored_at.astimezone():%Y-%m-%d %H:%M}",
            f"{batch.rows:,}{' labels' * batch.labels_only}",
            f"{batch.quarantined:,}",
            batch.source + " (retracted)" * batch.retracted,
        )
        for batch in found
    ]
    lines = columns([("batch", "stored", "rows", "quarantined", "source"), *rows])
    return Answer({"batches": found}, lines if rows else ["No rows are stored yet."])


@command("regrow data retract 3   # `regrow data batches` has the numbers", group=data)
@click.argument("batch", type=int)
@click.option("--undo", is_flag=True, help="Put a retracted batch back.")
@_events_option
def retract(project: Project, batch: int, undo: bool, events: str | None) -> Answer:
    """Retract a bad batch. Its rows stay in the store, but are not used."""
    from regrow.storage.store.batches import set_retracted

    store = set_retracted(_store(project, events), batch, not undo)
    _follow(project)
    sentence = (
        f"Batch {batch} is {'back' if undo else 'retracted'}; the store has {store.rows:,} rows. "
        "Models change with the next `regrow train`."
    )
    return Answer({"batch": batch, "retracted": not undo, "rows": store.rows}, [sentence])


@command(group=data)
@click.option("--batch", type=int, metavar="N", help="Only this batch's rows.")
@click.option("--release", is_flag=True, help="Check the rows again, and let in those that now pass.")
@click.option("--force", is_flag=True, help="With --release: let them all in; bad cells count as missing.")
@click.option(
    "--limit", type=click.IntRange(min=0), default=_SHOWN_ROWS, show_default=True, help="Rows to list."
)
@_events_option
def quarantine(
    project: Project, batch: int | None, release: bool, force: bool, limit: int, events: str | None
) -> Answer:
    """List the rows that failed a check, or release them."""
    from regrow.pipeline.ingest.validation import release_rows
    from regrow.storage.store.quarantine import list_quarantine

    if force and not release:
        raise SpecError("--force goes with --release.")
    store = _store(project, events)
    if released := release_rows(store, batch, force=force) if release else 0:
        _follow(project)
    total, held = list_quarantine(store, batch, limit)
    lines = [f"Released {count(released, 'row')}."] * release
    if rows := [(row.batch, row.source, row.row, row.reason) for row in held]:
        lines += columns([("batch", "source", "row", "why"), *rows])
    advice = " Ingest corrected rows, or edit the rules and use --release." if total else ""
    return Answer(
        {"released": released, "quarantined": total, "rows": held},
        [*lines, f"{count(total, 'row is', 'rows are')} in quarantine.{advice}"],
    )


@command(group=data)
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
def forget(project: Project, keys: tuple[str, ...]) -> Answer:
    """Erase the rows, events, side rows and logged scores of these keys permanently.

    A key of several columns is its values joined by commas. Put -- before a key that starts with a dash.
    """
    from regrow.pipeline.data.forget import forget_keys

    parts = list(csv.reader(keys)) if len(project.schema.key) > 1 else [[key] for key in keys]
    erased = forget_keys(project, parts)
    lines = [
        f"Erased {erased.rows:,} stored rows and {erased.logged_predictions:,} logged scores. "
        "Later batches, side tables and scores cannot bring these keys back.",
        "Models that trained on them remain until you retrain and prune, and so do your own source files.",
    ]
    return Answer(erased, lines)


@command('regrow data query "SELECT count(*) FROM rows"', group=data)
@click.argument("sql")
@_optional_output
@click.option("--events", metavar="NAME", help="Read this event table in their place.")
def query(project: Project, sql: str, output: Path | None, events: str | None) -> Answer:
    """Read the store with SQL. Its tables are rows, history, batches and quarantined."""
    from regrow.storage.store.views import query_store

    return _show_table(query_store(_store(project, events) if events else project, sql), output)


def _store(project: Project, events: str | None) -> Project:
    from regrow.storage.event_tables import store_named

    return store_named(project, events)


def _follow(project: Project) -> None:
    from regrow.pipeline.ingest.tables import follow_stores

    follow_stores(project)


def _add_result_command(name: str, summary: str) -> None:
    @command(name=name.replace("_", "-"), group=data)
    @version_argument
    @_optional_output
    def show(project: Project, version: str | None, output: Path | None) -> Answer:
        from regrow.pipeline import result_tables

        return _show_table(getattr(result_tables, name)(project, version), output, rounded=True)

    show.help = summary


def _show_table(table: pa.Table, output: Path | None, *, rounded: bool = False) -> Answer:
    if output:
        from regrow.tables.io.writing import TableWriter

        with TableWriter(output) as writer:
            writer.write(table)
        return Answer({"rows": len(table), "output": str(output)}, [f"Wrote {len(table):,} rows to {output}"])
    shown = [
        [figure(cell) if rounded and isinstance(cell, float) else cell for cell in row.values()]
        for row in table.slice(0, _SHOWN_ROWS).to_pylist()
    ]
    lines = columns([table.column_names, *shown])
    if len(table) > len(shown):
        lines.append(f"and {count(len(table) - len(shown), 'more row')}; -o OUT or --json gives all.")
    rows = table.to_pylist() if wants_json() else None
    return Answer({"columns": table.column_names, "rows": rows}, lines, wrap=False)


@command(group=data)
@version_argument
@output_option("A .csv, .tsv or .parquet file.", required=True)
def snapshot(project: Project, version: str | None, output: Path) -> Answer:
    """Rebuild the features and target that a version was trained on."""
    from regrow.pipeline.rebuild import rebuild_snapshot

    return _show_table(rebuild_snapshot(project, version), output)


_add_result_command("trials", "List the trials of a version, or of the search under way.")
_add_result_command("importances", "List a version's columns by gain, split and permutation importance.")
_add_result_command("out_of_fold", "List a version's out-of-fold predictions.")
