"""Scoring a file, and the log of scores that monitoring reads. Neither opens the store."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from regrow.clock import now
from regrow.errors import DataError, SpecError
from regrow.files import replacing
from regrow.score.model import Model
from regrow.score.outputs import Outputs, score_columns
from regrow.storage.project import Project
from regrow.tables.names import match_columns
from regrow.tables.preparing import as_seconds, parse_table, require_columns, row_keys, split_names
from regrow.tables.raw import RawTable
from regrow.tables.reading import stream_raw
from regrow.tables.writing import TableWriter

log = logging.getLogger(__name__)


class Scored(Struct, frozen=True):
    rows: int
    version: str
    output: str
    warnings: tuple[str, ...]


def predict_file(
    project: Project | None,
    model: Model,
    source: Path,
    output: Path,
    outputs: Outputs,
    *,
    threads: int | None = None,
    refuse_broken: bool = False,
) -> Scored:
    """Write one row for each of the file's, a part at a time. The output appears whole or not at all."""
    if output.exists() and source.exists() and output.samefile(source):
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
    rows, doubts = 0, dict[str, str]()
    with _logging(None if outputs.trees else project, model) as record, TableWriter(output) as writer:
        for raw in stream_raw(source, schema.read, wanted):
            inputs, found = model.prepare(raw)
            doubts = found | doubts
            if refuse_broken and doubts:
                raise DataError(f"{source} looks broken: {' '.join(doubts.values())} Fix the file.")
            predictions, columns = score_columns(
                model, inputs, outputs, threads, as_text=output.suffix != ".parquet"
            )
            writer.write(pa.table(_passed_through(raw, model, outputs, set(columns)) | columns))
            record(raw, predictions)
            rows += len(predictions)
        if rows == 0:
            raise DataError(f"{source} has no rows to score. Export it again.")
    return Scored(rows, model.version, str(output), tuple(doubts.values()))


def _passed_through(raw: RawTable, model: Model, outputs: Outputs, taken: set[str]) -> dict[str, object]:
    """The key columns that the file has, and those asked for, cell for cell."""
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


@contextmanager
def _logging(project: Project | None, model: Model) -> Iterator[Callable[[RawTable, np.ndarray], None]]:
    """Yield a function that logs scored rows. A project that cannot be written to still scores."""
    if project is None or not os.access(project.state, os.W_OK):
        yield lambda raw, predictions: None
        return
    project.predictions.mkdir(exist_ok=True)
    name = f"{now():%Y%m%dT%H%M%S}-{model.version}-{uuid.uuid4().hex[:8]}.parquet"
    with ExitStack() as stack:
        aside = stack.enter_context(replacing(project.predictions / name))
        writer = stack.enter_context(pq.ParquetWriter(aside, _LOG, use_dictionary=False))
        yield lambda raw, predictions: writer.write_table(_log_rows(raw, model, predictions))


_LOG = pa.schema(
    {"key": pa.string(), "time": pa.float64(), "version": pa.string(), "scores": pa.list_(pa.float64())}
)


def _log_rows(raw: RawTable, model: Model, predictions: np.ndarray) -> pa.Table:
    schema, count = model.schema, len(predictions)
    keys, times = pa.nulls(count, pa.string()), pa.nulls(count, pa.float64())
    if schema.key:
        keys = row_keys(raw, schema)
        if schema.time:
            times = as_seconds(
                parse_table(raw, {schema.time: schema.types[schema.time]}, schema.read).table[0]
            )
    width = 1 if predictions.ndim == 1 else predictions.shape[1]
    scores = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, predictions.ravel())
    return pa.table([keys, times, pa.repeat(model.version, count), scores], schema=_LOG)


def logged_files(project: Project) -> list[Path]:
    """The prediction logs, oldest first. Each is named by the moment of scoring and the version."""
    return sorted(project.predictions.glob("[0-9]*.parquet"))
