import resource

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regrow
from regrow.storage.store.snapshot import take_snapshot
from regrow.system import spill
from tests.projects import Folder, churners

TABLE = pa.table(
    {
        "number": [1.5, None, -0.0, 4.0, 5.0],
        "text": ["a", "", None, "é", "a"],
        "coded": pa.array(["x", "y", None, "x", "x"]).dictionary_encode(),
        "nothing": pa.nulls(5),
    }
)


def test_spilled_tables_take_no_memory_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "KEPT_BYTES", 10_000)

    def parts():
        return (pa.table({"x": np.arange(start, start + 1000)}).take(np.arange(1000)) for start in range(50))

    before = pa.total_allocated_bytes()
    tables = spill.spilled(parts(), tmp_path)
    assert pa.total_allocated_bytes() - before <= 10_000
    assert tables == list(parts())
    assert not list(tmp_path.iterdir())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 4), max_size=8))
def test_rows_of_is_take(tmp_path_factory, rows):
    rows = np.array(rows, np.int64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "KEPT_BYTES", 0)
        assert (
            spill.rows_of(TABLE, rows, tmp_path_factory.getbasetemp()).to_pydict()
            == TABLE.take(rows).to_pydict()
        )


def test_a_full_disk_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "KEPT_BYTES", 0)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(regrow.RegrowError, match="Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
        try:
            spill.spilled([pa.table({"x": np.arange(500_000)})], tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_store_is_the_same_whether_or_not_its_tables_spill(tmp_path, monkeypatch):
    def outcome(name):
        folder = Folder(tmp_path / name).start(churners(900), "--key", "id", "--time", "day")
        later = churners(600, start=700).astype({"age": object})
        later.loc[5, "age"] = "old"
        receipt = folder.ingest("later.csv", later.to_csv(index=False).replace("\nc900,", "\nc900,,"))
        folder.edit(drop=["spend"], features={"double": "2 * age"})
        rows = folder.query().to_dict(), folder.query("FROM quarantined").to_dict()
        return receipt, rows, take_snapshot(folder.project).fingerprint

    in_memory = outcome("in memory")
    monkeypatch.setattr(spill, "KEPT_BYTES", 0)
    monkeypatch.setattr("regrow.tables.io.text.BLOCK", 4096)
    monkeypatch.setattr("regrow.tables.arrays.ROWS_AT_ONCE", 128)
    assert outcome("spilled") == in_memory
    assert in_memory[0]["quarantined"] == 2
    assert (tmp_path / "spilled/.regrow/scratch").is_dir()
