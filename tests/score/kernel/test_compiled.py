import importlib
import os
import subprocess
import sys

import numpy as np
import pytest

from regrow.system.kernels import Kernel
from tests.score.forests import assert_same_bits, hard_rows, oracle, written

KERNEL = """
from regrow.system.kernels import Kernel
from part import constant

@Kernel
def fill(matrix, out):
    out[0] = constant()
"""
PART = "from regrow.system.kernels import helper\n@helper\ndef constant():\n    return {}\n"
CALL = """
import numpy as np, whole
out = np.zeros(1, int)
whole.fill(np.zeros((1, 1)), out)
print(out[0], "cached" if whole.fill.dispatcher.stats.cache_hits else "compiled")
"""
SCORE = """
import sys, numpy as np
from regrow.score.forest import Forest
forest, rows = Forest.from_lightgbm("model.txt"), np.load("rows.npy")
np.save("scores.npy", np.concatenate([forest.predict(rows[:1]), forest.predict(rows[1:])]))
print("numba.np.arraymath" in sys.modules)
"""


def run(program, folder, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"PYTHONDONTWRITEBYTECODE": "1", **settings}
    return subprocess.check_output(
        [sys.executable, "-c", program], cwd=folder, env=environment, text=True
    ).strip()


def test_the_cache_outlasts_a_process_but_not_an_edit_or_a_change_of_cpu(tmp_path):
    (tmp_path / "whole.py").write_text(KERNEL)
    (tmp_path / "part.py").write_text(PART.format(1))
    (tmp_path / "__pycache__").write_text("a file in the folder's place stops even root from writing there")
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home" / "cache")}
    assert run(CALL, tmp_path, **home) == "1 compiled"
    assert run(CALL, tmp_path, **home) == "1 cached"
    assert run(CALL, tmp_path, **home, NUMBA_CPU_NAME="generic") == "1 compiled"
    (tmp_path / "part.py").write_text(PART.format(2))
    assert run(CALL, tmp_path, **home) == "2 compiled"
    assert run(CALL, tmp_path, **dict.fromkeys(home, str(tmp_path / "part.py"))) == "2 compiled"


def test_a_damaged_cache_heals(tmp_path):
    (tmp_path / "whole.py").write_text(KERNEL)
    (tmp_path / "part.py").write_text(PART.format(1))
    assert run(CALL, tmp_path) == "1 compiled"
    for pattern, damage in (
        ("*.nbi", lambda _: b""),
        ("*.nbc", lambda data: data[:900] + b"\0\1" + data[902:]),
    ):
        [file] = (tmp_path / "__pycache__").glob(pattern)
        file.write_bytes(damage(file.read_bytes()))
        assert [run(CALL, tmp_path), run(CALL, tmp_path)] == ["1 compiled", "1 cached"]


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path):
    (tmp_path / "whole.py").write_text(KERNEL)
    (tmp_path / "part.py").write_text(PART.format(1))
    assert run(CALL, tmp_path) == "1 compiled"
    # Permissions do not stop root, so numba's test of a folder is made to fail.
    read_only = "import tempfile\ndef refuse(**_): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    assert run(read_only + CALL, tmp_path) == "1 cached"


@pytest.mark.parametrize(
    "name", ["NullCache", "InTreeCacheLocator", "Cache._load_overload", "Cache._save_overload"]
)
def test_kernels_work_if_numba_changes_its_cache(name, monkeypatch, tmp_path):
    importlib.import_module("numba.core.ccallback")  # numba imports it later, and it needs the real names
    monkeypatch.delattr(f"numba.core.caching.{name}")
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "" if "Locator" in name else str(tmp_path))
    monkeypatch.delitem(sys.modules, "regrow.system.kernel_cache", raising=False)

    def copy(matrix, out):
        out[0] = matrix[0, 0]

    out = np.zeros(1)
    Kernel(copy)(np.ones((1, 1)), out)
    assert out[0] == 1


def test_scores_are_right_without_wide_vectors_and_cached_kernels_load_without_the_compiler(tmp_path):
    text = written(0, trees=30, leaves=(1, 400))
    rows = hard_rows(text)
    (tmp_path / "model.txt").write_text(text)
    np.save(tmp_path / "rows.npy", rows)
    for compiler_loaded in ("True", "False"):
        assert (
            run(SCORE, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path)) == compiler_loaded
        )
        assert_same_bits(np.load(tmp_path / "scores.npy"), oracle(text, rows))
