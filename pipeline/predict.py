"""Scoring a file. It never opens the store."""

from pathlib import Path

import pyarrow as pa
from msgspec import Struct

from regrow.errors import DataError, SpecError
from regrow.score.model import Model
from regrow.score.outputs import Outputs, score_columns
from regrow.storage.prediction_log import logging_scores
from regrow.storage.project import Project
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
    }
    rows, warnings, skipped = 0, dict[str, str](), dict[str, None]()
    with logging_scores(None if outputs.trees else project, model) as record, TableWriter(output) as writer:
        parts = ((raw, *model.prepare(raw)) for raw in stream_raw(table, schema.read, wanted))
        for raw, inputs, found in parts if threads == 1 else one_ahead(parts):
            warnings = found | warnings
            skipped |= dict.fromkeys(f"{source}: skipped {what}." for what in raw.skipped)
            if refuse_broken and warnings:
                raise DataError(f"{source} looks broken: {' '.join(warnings.values())} Fix the file.")
            predictions, columns = score_columns(model, inputs, outputs, threads, as_text=writer.is_text)
            writer.write(pa.table(_passed_through(raw, model, outputs, set(columns)) | columns))
            record(raw, inputs, predictions)
            rows += len(predictions)
        if rows == 0:
            raise DataError(f"{source} has no rows to score. Export it again.")
    return Scored(rows, model.version, str(output), (*warnings.values(), *skipped))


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
