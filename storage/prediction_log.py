"""The log of scores that monitoring reads. Writing it never opens the store.

One scoring run leaves two Parquet files, and each of its rows is in one of them. A random sample of the rows
goes to `NAME.sample.parquet`, with the model's inputs; the rest go to `NAME.parquet`, without. Both have the
column `key`, so that forgetting a key erases its inputs too.
"""

import logging
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regrow.errors import RegrowError
from regrow.score.model import Model
from regrow.storage.parquet_files import read_checked, write_checked
from regrow.storage.project import Project
from regrow.storage.store.forgotten import forgotten_ids, is_forgotten
from regrow.system.files import remove_partial, replacing
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import row_keys, row_times
from regrow.tables.schema.schema import Schema
from regrow.tables.schema.target import label_key

log = logging.getLogger(__name__)

SAMPLE = ".sample.parquet"
_MOMENT = "%Y%m%dT%H%M%S"
_NAMES = f"{'[0-9]' * 8}T{'[0-9]' * 6}-*-*-*.parquet"
_SAMPLE_CELLS, _MIN_SAMPLED, _MAX_SAMPLED = 200_000, 500, 2000
_LOG = pa.schema(
    {
        "key": pa.string(),
        "time": pa.float64(),
        "remainder": pa.int64(),
        "version": pa.string(),
        "scores": pa.list_(pa.float64()),
        "threshold": pa.float64(),
    }
)

Recorder = Callable[[RawTable, pa.Table, np.ndarray], None]
"""Takes rows as they were read, the model's inputs for them, and its predictions."""


class DamagedLogError(RegrowError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"A prediction log cannot be read: {problem}. If it is still there, delete it.")


def logged_files(project: Project) -> list[Path]:
    """The prediction logs, oldest first. A name holds the time, the version and `question_of` its schema."""
    return sorted(project.predictions.glob(_NAMES))


def logged_at(path: Path) -> datetime:
    return datetime.strptime(path.name.split("-")[0], _MOMENT).replace(tzinfo=UTC)


def logged_version(path: Path) -> str:
    return path.name.split("-")[2]


def logged_question(path: Path) -> str:
    return path.name.split("-")[3]


def read_log(path: Path, columns: list[str] | None = None) -> pa.Table:
    return read_checked(path, "It is a log of scores, which only monitoring reads: delete it.", columns)


def read_sample(path: Path) -> pa.Table | None:
    """None if it holds no inputs, or if retention has just deleted it."""
    try:
        sample = read_log(path)
    except FileNotFoundError:
        return None
    return sample if len(sample) and "inputs" in sample.column_names else None


def erase_from_logs(project: Project, key_ids: np.ndarray) -> int:
    """Erase and count the logged scores of these keys."""
    erased = 0
    with project.lock("predictions", "Waiting for a scoring to end"):
        remove_partial(project.predictions)
        for path in logged_files(project):
            matches = is_forgotten(read_log(path, ["key"])[0], key_ids)
            if matches.any():
                write_checked(path, read_log(path).filter(~matches))
            erased += int(matches.sum())
    return erased


def question_of(schema: Schema) -> str:
    """A hash of the target, key and time. Labels can only be compared with scores that have the same hash."""
    target = schema.target
    question = target.name, target.task, [*map(label_key, target.classes)], schema.key, schema.time
    return f"{zlib.crc32(msgspec.json.encode(question)):08x}"


@contextmanager
def logging_scores(project: Project | None, model: Model) -> Iterator[Recorder]:
    """Yield a function that logs scored rows. The scores matter more, so a failing log only warns."""
    files, writing = ExitStack(), list[_Log]()

    @contextmanager
    def or_give_up() -> Iterator[None]:
        try:
            with ExitStack() as on_error:
                on_error.push(files)
                yield
                on_error.pop_all()
        except (OSError, RegrowError) as error:
            writing.clear()
            log.warning("These scores are not logged, so `regrow monitor` will not see them. %s", error)

    def record(raw: RawTable, inputs: pa.Table, predictions: np.ndarray) -> None:
        with or_give_up():
            for scores in writing:
                scores.add(raw, inputs, predictions)

    with files:
        if project and os.access(project.state, os.W_OK):
            with or_give_up():
                writing.append(files.enter_context(_new_log(project, model)))
        yield record
        with or_give_up():
            files.close()


@contextmanager
def _new_log(project: Project, model: Model) -> Iterator[_Log]:
    project.predictions.mkdir(exist_ok=True)
    name = (
        f"{datetime.now(UTC):{_MOMENT}-%f}-{model.version}-{question_of(model.schema)}-{uuid.uuid4().hex[:8]}"
    )
    with (
        project.lock("predictions", shared=True),  # `forget` waits for this log, and then erases from it
        replacing(project.predictions / f"{name}.parquet") as rest,
        replacing(project.predictions / f"{name}{SAMPLE}") as sample,
        rest.open("wb") as file,
        pq.ParquetWriter(
            file,
            _LOG,
            use_dictionary=["remainder", "version", "threshold"],
            write_statistics=False,
            write_page_checksum=True,
        ) as writer,
    ):
        scores = _Log(model, writer, forgotten_ids(project) if model.schema.key else np.empty(0))
        yield scores
        pq.write_table(scores.sample(), sample, compression="zstd", write_page_checksum=True)


class _Log:
    """Holds back the rows with the lowest random draws so far, and writes the others."""

    def __init__(self, model: Model, writer: pq.ParquetWriter, forgotten: np.ndarray) -> None:
        self._forgotten = forgotten
        self._model, self._writer, self._random = model, writer, np.random.default_rng(0)
        self._size = min(max(_SAMPLE_CELLS // max(len(model.features), 1), _MIN_SAMPLED), _MAX_SAMPLED)
        self._rows, self._draws = _LOG.empty_table(), np.empty(0)
        self._inputs: list[pa.Table] = []

    def add(self, raw: RawTable, inputs: pa.Table, predictions: np.ndarray) -> None:
        new = _log_rows(raw, self._model, predictions)
        if (gone := is_forgotten(new["key"], self._forgotten)).any():
            new, inputs = new.filter(~gone), inputs.filter(~gone)
        rows = pa.concat_tables([self._rows, new])
        draws = np.r_[self._draws, self._random.random(len(new))]
        held = np.ones(len(draws), bool)
        if len(draws) > self._size:
            held = draws < np.partition(draws, self._size)[self._size]
            self._writer.write_table(rows.filter(~held))
        self._inputs = [pa.concat_tables([*self._inputs, inputs]).filter(held).combine_chunks()]
        self._rows, self._draws = rows.filter(held).combine_chunks(), draws[held]

    def sample(self) -> pa.Table:
        """In random order, so that its first rows are a sample too."""
        [inputs] = self._inputs
        rows = self._rows.append_column("inputs", inputs.to_struct_array()) if inputs.columns else self._rows
        return rows.take(self._draws.argsort())


def _log_rows(raw: RawTable, model: Model, predictions: np.ndarray) -> pa.Table:
    schema, count = model.schema, len(predictions)
    keys = row_keys(raw, schema) if schema.key else pa.nulls(count, pa.string())
    times, remainders = pa.nulls(count, pa.float64()), np.zeros(count, np.int64)
    if schema.time:
        times, remainders = row_times(raw, schema)
    width = 1 if predictions.ndim == 1 else predictions.shape[1]
    scores = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, predictions.ravel())
    threshold = np.full(count, model.metadata.preprocessing.threshold)
    return pa.table(
        [keys, times, remainders, pa.repeat(model.version, count), scores, threshold], schema=_LOG
    )
