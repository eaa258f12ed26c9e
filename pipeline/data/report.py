"""`regrow report --data`: charts of a file, which need no model."""

from dataclasses import replace
from pathlib import Path

from regrow.errors import DataError
from regrow.figures import count
from regrow.report.page import render_data_page
from regrow.report.stats.data_facts import describe_dataset, describe_table
from regrow.spec.choices import Choices
from regrow.spec.drafting import draft
from regrow.spec.resolving import resolve
from regrow.storage.project import Project
from regrow.system.files import write_whole
from regrow.tables.io.reading import read_filled
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parse.inference import infer_options, infer_types
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import parse_table


def write_data_report(project: Project, file: Path, target: str | None, output: Path | None) -> Path:
    """The default target is the spec's. If the file lacks it, the columns are charted without a target."""
    has_spec = project.spec_path.is_file()
    options = project.spec.read if has_spec else ReadOptions()
    raw = replace(read_filled(file, options), source=(name := file.absolute().name))
    if len(raw.cells) == 0:
        raise DataError(f"{raw.source} has no rows. Export it again.")
    choices = Choices(target=target) if target else _choices_of(project, raw) if has_spec else None
    page = _with_target(raw, choices, options) if choices else _without_target(raw, options)
    if output is None:
        project.make_state()
    path = output or project.reports / f"data-{name}.html"
    write_whole(path, page.encode())
    return path


def _choices_of(project: Project, raw: RawTable) -> Choices | None:
    spec, schema = project.spec, project.schema
    present = match_columns(schema.types, raw.cells.column_names)
    if not present.keys() >= {*schema.target.reads, *([spec.group] if spec.task == "ranking" else [])}:
        return None
    return Choices(
        target=spec.target,
        task=spec.task,
        positive=spec.positive,
        time=spec.time if spec.time in present else None,
        group=spec.group if spec.group in present else None,
        drop=tuple(name for name in spec.key if name in present and name != spec.time),
        categorical=tuple(
            name for name in spec.columns.category if name in present and name not in schema.target.reads
        ),
    )


def _with_target(raw: RawTable, choices: Choices, options: ReadOptions) -> str:
    drafted = draft(raw, choices, options)
    if not len(drafted.dataset):
        raise DataError(f"{raw.source} has no row with a usable {choices.target!r}. Name another --target.")
    unused = len(raw.cells) - len(drafted.dataset)
    notes = [
        *dict.fromkeys([*(leak.reason for leak in drafted.leaks), *drafted.dropped.values()]),
        *drafted.notes,
    ]
    if unused:
        notes.append(f"Left out: {count(unused, 'row')} with no label or with a cell that cannot be read.")
    facts = describe_dataset(drafted.dataset, resolve(drafted.spec))
    return render_data_page(
        raw.source, facts, drafted.spec.task, notes + _not_charted(drafted.spec.columns.text)
    )


def _without_target(raw: RawTable, options: ReadOptions) -> str:
    types = infer_types(raw, options)
    charted = {name: kind for name, kind in types.items() if kind != "text"}
    parsed = parse_table(raw, charted, infer_options(raw, options, types))
    notes = [
        *raw.skipped,
        *(
            f"{name!r} has {count(len(rows), 'unreadable cell')}, counted as missing."
            for name, rows in parsed.unreadable.items()
        ),
        *_not_charted(tuple(name for name in types if name not in charted)),
        "Add `--target COLUMN` to see how each column goes with it.",
    ]
    return render_data_page(raw.source, describe_table(parsed.table, charted), None, notes)


def _not_charted(names: tuple[str, ...]) -> list[str]:
    return (
        [f"Not charted, because they are ids or free text: {', '.join(map(repr, names))}."] if names else []
    )
