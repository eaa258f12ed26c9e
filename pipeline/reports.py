"""Writing reports on request: a version's, a file's, and the studies of `report --full`."""

import logging
from dataclasses import replace
from pathlib import Path

import msgspec

from regrow.datasets.from_rows import require_enough_rows
from regrow.errors import DataError, RegrowError, SpecError
from regrow.figures import count
from regrow.pipeline.rebuild import as_trained
from regrow.pipeline.status import read_status
from regrow.report.page import render_data_page, render_page
from regrow.report.standing import Standing
from regrow.report.stats.data_facts import describe_examples, describe_table
from regrow.report.stats.fact_types import Studies
from regrow.report.stats.studies import Study
from regrow.report.svg.tree_graph import FORMATS, tree_file
from regrow.report.tree import read_tree
from regrow.score.bundle import Bundle
from regrow.spec.choices import Choices
from regrow.spec.drafting import draft
from regrow.spec.resolving import resolve, time_span
from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.versions import open_version
from regrow.system.files import write_whole
from regrow.tables.io.reading import read_filled
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parse.inference import infer_options, infer_types
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import parse_table


def reported_version(project: Project, version: str | None) -> Bundle:
    """By default the champion or, if there is none, the latest version."""
    registry = read_registry(project)
    latest = next((entry.version for entry in reversed(registry.versions) if not entry.pruned), None)
    return open_version(project, version or registry.champion or latest)


def studies_path(project: Project, version: str) -> Path:
    return project.report_path(version).with_suffix(".studies.json")


def write_report(project: Project, version: str | None = None, output: Path | None = None) -> Path:
    bundle = reported_version(project, version)
    standing = msgspec.convert(read_status(project), Standing, from_attributes=True)
    saved = studies_path(project, bundle.version)
    studies = read_derived(saved, Studies)
    path = output or project.report_path(bundle.version)
    write_whole(path, render_page(bundle, standing, studies).encode())
    return path


def write_tree(project: Project, version: str | None, number: int, output: Path | None) -> Path:
    bundle = reported_version(project, version)
    path = output or project.reports / f"{bundle.version}.tree-{number}.svg"
    format = path.suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise SpecError(f"A tree cannot be written as {path.name!r}. End the name in .png, .svg or .dot.")
    write_whole(path, tree_file(read_tree(bundle, number), format))
    return path


def write_data_report(project: Project, file: Path, target: str | None, output: Path | None) -> Path:
    """Without `target`, that of the project's spec if the file has it; otherwise the columns alone."""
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
    facts = describe_examples(drafted.dataset, resolve(drafted.spec))
    return render_data_page(raw.source, facts, drafted.spec.task, notes + _unread(drafted.spec.columns.text))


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
        *_unread(tuple(name for name in types if name not in charted)),
        "Add `--target COLUMN` to see how each column goes with it.",
    ]
    return render_data_page(raw.source, describe_table(parsed.table, charted), None, notes)


def _unread(names: tuple[str, ...]) -> list[str]:
    return [f"Not charted, being ids or free text: {', '.join(map(repr, names))}."] if names else []


log = logging.getLogger(__name__)


def study_version(project: Project, version: str | None) -> None:
    """The results are kept, so that every later report of this version shows them."""
    bundle = reported_version(project, version)
    if bundle.evaluation is None:
        raise RegrowError(f"{bundle.version} was adopted, so it cannot be trained again. Leave out --full.")
    log.info("Rebuilding the rows of %s", bundle.version)
    with as_trained(project, bundle) as (then, snapshot):
        dataset, gap = snapshot.dataset, time_span(then.spec, "label_delay") or 0
        settings, metric = then.learning, then.metric
    require_enough_rows(dataset.task, dataset.target, dataset.groups, f"The rows of {bundle.version}")
    studies = Study(
        dataset, bundle.metadata.preprocessing, bundle.evaluation.learning, settings, metric, gap
    ).run()
    write_record(studies_path(project, bundle.version), studies)
