"""A version's folder, in a registry or exported: immutable, checksummed, and free of pickles."""

import hashlib
import io
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regrow.checks.profile import Profile
from regrow.clock import now
from regrow.errors import RegrowError
from regrow.formats import BUNDLE_FORMAT, require_json_format
from regrow.history.sources import TIME
from regrow.score.documents import Evaluation, Lineage, Manifest, Metadata, Trial
from regrow.score.text import ModelText, parse_model
from regrow.system.files import replacing
from regrow.tables.schema.schema import Schema

MANIFEST = "manifest.json"


class DamagedVersionError(RegrowError):
    def __init__(self, folder: Path, problem: str) -> None:
        super().__init__(
            f"The model in {folder} is damaged: {problem}. Restore the folder from a backup; in a project, "
            "`regrow rollback` or `regrow train --force` also gives a working champion."
        )


class Predicted(NamedTuple):
    row_ids: np.ndarray
    target: np.ndarray
    predictions: np.ndarray


class Bundle:
    """Opening a bundle reads and checks all its files, so it stays usable if its folder is then pruned."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            manifest = (folder / MANIFEST).read_bytes()
            require_json_format(manifest, BUNDLE_FORMAT, folder)
            self.manifest = msgspec.json.decode(manifest, type=Manifest)
            self.files = {name: (folder / Path(name).name).read_bytes() for name in self.manifest.checksums}
        except FileNotFoundError as error:
            raise DamagedVersionError(folder, f"{Path(error.filename).name} is missing") from None
        except msgspec.DecodeError:
            raise DamagedVersionError(folder, f"{MANIFEST} cannot be read") from None
        for name in {*self.files, "model.txt", "model.json"}:
            if _checksum(self.files.get(name, b"")) != self.manifest.checksums.get(name):
                raise DamagedVersionError(folder, f"{name} does not match its checksum")
        self.version = self.manifest.version

    @property
    def model_text(self) -> str:
        return self.files["model.txt"].decode()

    @cached_property
    def parsed_model(self) -> ModelText:
        return parse_model(self.model_text)

    @cached_property
    def metadata(self) -> Metadata:
        return self._document("model.json", Metadata)

    @cached_property
    def lineage(self) -> Lineage:
        return self._document("lineage.json", Lineage) or Lineage()

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """None for an adopted model."""
        return self._document("metrics.json", Evaluation)

    @property
    def profile(self) -> Profile | None:
        """Statistics of the model's input columns, on its training rows."""
        return self._document("profile.json", Profile)

    @property
    def trials(self) -> list[Trial]:
        return self._document("trials.json", list[Trial]) or []

    @property
    def training_row_ids(self) -> np.ndarray:
        """The store's ids of its training rows."""
        return self._table("rows.parquet")["row_id"].to_numpy()

    @property
    def holdout(self) -> Predicted:
        """The holdout rows, with the predictions that the gate evaluated. Empty for an adopted model."""
        if "holdout.parquet" not in self.files:
            return Predicted(np.empty(0, np.int64), np.empty(0), np.empty(0))
        return _predicted(self._table("holdout.parquet"))

    @property
    def out_of_fold(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The fields of `Predicted` for the rows of the validation folds, and each row's fold."""
        table = self._table("folds.parquet")
        return *_predicted(table.drop_columns("fold")), table["fold"].to_numpy()

    @cached_property
    def history(self) -> dict[str | None, pa.Table]:
        """What an exported bundle carries, by source."""
        files = history_files(self.metadata.schema)
        return {source: self._table(name) for source, name in files.items() if name in self.files}

    def _document(self, name: str, kind: Any) -> Any:
        return msgspec.json.decode(self.files[name], type=kind) if name in self.files else None

    def _table(self, name: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.files[name])).read()


def history_files(schema: Schema) -> dict[str | None, str]:
    """By source. An event table is known by its number, since its name may not suit a file."""
    return {None: "history.parquet"} | {
        name: f"events-{number}.parquet" for number, name in enumerate(schema.events, 1)
    }


def _predicted(table: pa.Table) -> Predicted:
    row_ids, target, *outputs = (column.to_numpy() for column in table.columns)
    return Predicted(row_ids, target, outputs[0] if len(outputs) == 1 else np.column_stack(outputs))


def holdout_table(row_ids: np.ndarray, target: np.ndarray, predictions: np.ndarray) -> pa.Table:
    outputs = {f"output_{index}": values for index, values in enumerate(np.atleast_2d(predictions.T))}
    return pa.table({"row_id": row_ids, "target": target, **outputs})


def write_bundle(folder: Path, version: str, contents: Mapping[str, object]) -> None:
    """The folder appears whole or not at all. Its contents are text, Arrow tables or documents."""
    files = {name: _serialised(content) for name, content in contents.items()}
    manifest = Manifest(
        BUNDLE_FORMAT, version, now(), {name: _checksum(file) for name, file in files.items()}
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as aside:
        aside.mkdir()
        for name, file in (files | {MANIFEST: _serialised(manifest)}).items():
            (aside / name).write_bytes(file)


def _serialised(content: object) -> bytes:
    if isinstance(content, str):
        return content.encode()
    if isinstance(content, pa.Table):
        file = io.BytesIO()
        by_id = {"use_dictionary": False, "column_encoding": {"row_id": "DELTA_BINARY_PACKED"}}
        pq.write_table(content, file, **(by_id if TIME not in content.column_names else {}))
        return file.getvalue()
    return msgspec.json.format(msgspec.json.encode(content), indent=1)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
