"""Scoring a file. It never opens the store."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec import Struct

from regrow.errors import DataError, SpecError
from regrow.history.computing import History
from regrow.history.own_rows import own_columns
from regrow.history.scoring import STALE_ROWS
from regrow.pipeline.moments import read_moment
from regrow.score.model import Model
from regrow.score.outputs import Outputs, score_columns
from regrow.storage.prediction_log import logging_scores
from regrow.storage.project import Project
from regrow.storage.scratch import frame_file
from regrow.system.prefetch import one_ahead
from regrow.tables.io.folders import Location, files_of, located
from regrow.tables.io.reading import stream_raw
from regrow.tables.io.writing import TableWriter
from regrow.tables.names import match_columns
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import require_columns, split_names


class Scored(Struct, frozen=True):
    rows: int
    version: str
    output: str
    warnings: tuple[str, ...]


def predict_file(
    project: Project | None,
    model: Model,
    table: Location,
    output: Path,
    outputs: Outputs,
    *,
    threads: int | None = None,
    refuse_broken: bool = False,
) -> Scored:
    """Write one output row for each input row, in chunks. The output appears whole or not at all."""
    source, table = Path(table), located(table)
    if output.exists() and any(file.exists() and output.samefile(file) for file in files_of(table)):
        raise DataError(f"{output} is the input file. Choose another name for the output.")
    if outputs.trees and outputs.explain:
        raise SpecError("--explain explains the whole model, so it cannot be used with --trees.")
    schema = model.schema
    side_columns = [name for side in schema.sides for name in schema.side_columns(side)]
    wanted = {
        *schema.identity,
        *outputs.keep,
        *split_names(outputs.keep, list(schema.types)),
        *model.columns,
        *side_columns,
        *schema.history,
    }
    rows, warnings, skipped = 0, dict[str, str](), dict[str, None]()
    with logging_scores(None if outputs.trees else project, model) as record, TableWriter(output) as writer:
        history = _history(model, table, wanted)
        parts = ((raw, *model.prepare(raw, history)) for raw in stream_raw(table, schema.read, wanted))
        for raw, inputs, found in parts if threads == 1 else one_ahead(parts):
            warnings = found | warnings
            skipped |= dict.fromkeys(f"{source}: skipped {what}." for what in raw.skipped)
            if refuse_broken and warnings.keys() - {STALE_ROWS}:
                raise DataError(f"{source} looks broken: {' '.join(warnings.values())} Fix the file.")
            predictions, columns = score_columns(model, inputs, outputs, threads, as_text=writer.is_text)
            writer.write(pa.table(_passed_through(raw, model, outputs, set(columns)) | columns))
            record(raw, inputs, predictions)
            rows += len(predictions)
        if rows == 0:
            raise DataError(f"{source} has no rows to score. Export it again.")
    return Scored(rows, model.version, str(output), (*warnings.values(), *skipped))


def _history(model: Model, table: Location, wanted: set[str]) -> History | None:
    """A file's earlier rows may be anywhere in it, so the few columns that history needs are read first."""
    if (history := model.inputs.history) is None:
        return None
    first = next(stream_raw(table, model.schema.read, wanted))
    if not model.inputs.computes_history([*first.cells.column_names, *first.unread]):
        return None
    model.inputs.require(first)
    columns = own_columns(model.schema, history.columns.get(None, ()))
    return history.for_rows(lambda: stream_raw(table, model.schema.read, columns))


def predict_entities(
    project: Project, model: Model, at: str | None, output: Path, outputs: Outputs, **options: Any
) -> Scored:
    """Score every entity of the log that the project's rows are made from."""
    from regrow.pipeline.ingest.cut_offs import (
        rows_to_score,  # it opens a store, which scoring a file never does
    )

    schema = model.schema
    if schema.within is None or not project.spec_path.exists():
        raise SpecError(
            "Name the FILE to score. Only a project that is made from a log, with within, needs none."
        )
    rows = rows_to_score(project, schema, None if at is None else read_moment(at, "--at", schema))
    with frame_file(project, rows) as file:
        return predict_file(
            project, model, file, output, replace(outputs, keep=(str(schema.time), *outputs.keep)), **options
        )


def _passed_through(raw: RawTable, model: Model, outputs: Outputs, taken: set[str]) -> dict[str, object]:
    """The file's key columns and those of --keep, with their cells unchanged."""
    names = raw.cells.column_names
    kept = require_columns(
        raw.source, [*names, *raw.unread], split_names(outputs.keep, names), "Check --keep."
    )
    passed = {
        name: raw.cells[given] for name, given in (match_columns(model.schema.key, names) | kept).items()
    }
    if clash := taken & passed.keys():
        raise DataError(
            f"{raw.source} has a column {clash.pop()!r}, as the output does. Rename it to keep it."
        )
    return passed
