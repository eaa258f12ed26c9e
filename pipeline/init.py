"""Starting a project: regrow.toml and expectations.json, drafted from a first table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from regrow.datasets.from_rows import require_enough_rows
from regrow.errors import SpecError
from regrow.pipeline.ingest.events import outlined_tables
from regrow.pipeline.ingest.intake import FirstTable
from regrow.pipeline.ingest.validation import write_suite
from regrow.spec.choices import (
    Choices,
    completed,
    outlined,
    outlined_choices,
    outlined_reading,
    outlined_sources,
)
from regrow.spec.drafting import Draft, draft
from regrow.spec.event_drafting import draft_log, table_name
from regrow.spec.loading import convert, parse_spec
from regrow.spec.resolving import resolve
from regrow.spec.role_drafting import require_gap
from regrow.spec.settings import Spec
from regrow.spec.writing import render, with_events
from regrow.storage.file_marks import stamp
from regrow.storage.project import FRAME, Project
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.system.files import write_whole
from regrow.tables.io.folders import located
from regrow.tables.io.reading import read_filled
from regrow.tables.options import ReadOptions
from regrow.tables.schema.schema import Schema

_ADD_GAP = (
    'Add --label-delay with how long a label takes to be final, such as 90d for "leaves within 90 days", or 0 if '
    "it is known at once. For a forecast, add --horizon with how far ahead it is made."
)


def start_project(
    project: Project, file: Path, choices: Choices, events: Mapping[Path, str] = {}, *, to_train: bool
) -> tuple[Draft | None, FirstTable]:
    """Write the two files, or neither. Unless it is about `to_train` on it, the file becomes a source.

    There is no draft if the file is a log, from which the rows are yet to be made.
    """
    outline = project.outline()
    if outline is None:
        raise SpecError(
            f"{project.spec_path} already exists. Edit it, delete it, or choose another --project."
        )
    given, choices = choices, outlined_choices(outline, choices)
    if not choices.target:
        raise SpecError(f"Name the column to predict with --target, or as target in {project.spec_path}.")
    reading = {
        name: value
        for name in ReadOptions.__struct_fields__
        if (value := getattr(choices, name, None)) is not None
    }
    options = convert(reading | outlined_reading(outline), ReadOptions)
    wait_until_written(file)
    name, location = project.name_of(file), located(file)
    stamped = stamp(location)
    raw = replace(read_filled(location, options, project.scratch), source=name)
    source = None if to_train else name
    if choices.within is not None:
        spec = draft_log(
            raw, table_name("" if name == FRAME else file.name.partition(".")[0], ()), choices, options
        )
        text, _ = _checked_spec(project, outline, spec, {}, given, source, events)
        write_whole(project.spec_path, text.encode())
        return None, FirstTable(stamped, raw, None)
    drafted = draft(raw, choices, options, outlined(outline, "weight"), outlined(outline, "unlabelled"))
    spec, dataset = drafted.spec, drafted.dataset
    if to_train:
        require_enough_rows(spec.task, dataset.target, dataset.groups, name)
    text, schema = _checked_spec(project, outline, spec, drafted.dropped, given, source, events)
    require_gap(dataset, schema, _ADD_GAP)
    used = {*schema.training_columns(), *schema.target.reads}
    rows = replace(drafted.rows, checked=[name for name in drafted.rows.checked if name in used])
    write_suite(project, rows, schema)
    write_whole(project.spec_path, text.encode())
    # An outline may give columns other types, and a bad cell does not count in a column that is dropped.
    is_as_drafted = not outline and not (drafted.dropped and rows.problems)
    return drafted, FirstTable(stamped, raw, rows if is_as_drafted else None)


def _checked_spec(
    project: Project,
    outline: str,
    spec: Spec,
    dropped: Mapping[str, str],
    given: Choices,
    source: str | None,
    events: Mapping[Path, str],
) -> tuple[str, Schema]:
    """The text to write, and its schema."""
    if source:
        sources = outlined_sources(outline)
        listed = {*sources, *(project.name_of(Path(table)) for table in matching_files(project, *sources))}
        spec = msgspec.structs.replace(spec, sources=sources if source in listed else (*sources, source))
    text = render(spec, dropped)
    text = completed(outline, text) if outline else text
    for name, table in outlined_tables(project, events).items():
        text = with_events(text, name, table)
    spec = parse_spec(text)
    if outline:
        given.require_agreement(spec, str(project.spec_path))
    return text, resolve(spec)
