import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from regrow.errors import DataError
from regrow.score.c.compiler import could_fit, find_compiler, optimisation
from regrow.score.library import Library, LibraryBuild
from regrow.score.parity import disagreement
from tests.score.forests import assert_same_bits, hard_rows, oracle, table, train, written

pytest.importorskip("tl2cgen")
pytestmark = pytest.mark.skipif(find_compiler() is None, reason="no C compiler")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def fake_compiler(tmp_path, monkeypatch, script):
    path = tmp_path / "fake-cc"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("CC", str(path))


@pytest.fixture
def stuck_compiler(tmp_path, monkeypatch, scratch):
    """Like gcc, it makes a temporary file and a process of its own. Gives a wait for that process's id."""
    record = tmp_path / "pid"
    fake_compiler(tmp_path, monkeypatch, f'touch "$TMPDIR/cc.s"; sleep 120 & echo $! >> "{record}"; wait')
    return lambda: int(eventually(lambda: record.exists() and record.read_text().split())[0])


def eventually(condition):
    for _ in range(3000):
        if result := condition():
            return result
        time.sleep(0.02)
    raise AssertionError("it never happened")


def ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def test_builds_quietly_and_a_rebuild_is_not_mistaken_for_the_old_model(tmp_path, scratch, capfd):
    path = tmp_path / "it's new" / "model.so"
    texts = [train(objective="binary").model_to_string(), written(0, trees=40, features=6, outputs=2)]
    libraries = []
    for text in texts:
        build = LibraryBuild(text, path, None)
        assert build.wait() is None
        build.cancel()
        assert build.wait() is None
        libraries.append(Library(path))
    for text, library in zip(texts, libraries, strict=True):
        assert disagreement(library, text, table()[0]) is None
        rows = np.asfortranarray(hard_rows(text, 2000))
        assert_same_bits(library.predict(rows, raw_score=True, threads=2), oracle(text, rows, raw_score=True))
        assert len(library.predict(rows[:0])) == 0
        with pytest.raises(DataError, match=r"\(rows, 6\)"):
            library.predict(rows[:, :5])
    assert list(path.parent.iterdir()) == [path]
    assert not list(scratch.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_file_that_is_no_library_is_refused(tmp_path):
    (tmp_path / "text.so").write_text("hello")
    for name in ("text.so", "absent.so"):
        with pytest.raises(DataError, match=name):
            Library(tmp_path / name)


def test_reasons_for_no_library(tmp_path, monkeypatch, scratch):
    def reason(text, seconds=None):
        return LibraryBuild(text, tmp_path / "model.so", seconds).wait()

    assert "would take longer" in reason(written(0, trees=300), 0.001)
    assert "linear_tree" in reason(train(linear_tree=True).model_to_string())
    fake_compiler(tmp_path, monkeypatch, "echo 'error: disk full' >&2; exit 1")
    assert reason(written(0)) == "The C compiler failed: 'error: disk full'."
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no C compiler" in reason(written(0))
    monkeypatch.setitem(sys.modules, "tl2cgen", None)
    assert "tl2cgen is not installed" in reason(written(0))
    assert not (tmp_path / "model.so").exists()
    assert not list(scratch.iterdir())


def test_the_effort_follows_the_size_and_the_time_left():
    assert optimisation(20_000, 30, 2) == optimisation(10**7, float("inf"), 1) == "-O1"
    assert optimisation(250_000, 30, 2) == optimisation(20_000, 2, 2) == "-O0"
    assert could_fit(250_000, 30, 2)
    assert not could_fit(2_000_000, 30, 2)


@pytest.mark.usefixtures("stuck_compiler")
def test_the_time_limit_ends_the_build(tmp_path, scratch):
    assert "time limit" in LibraryBuild(written(0), tmp_path / "model.so", 1).wait()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("compiling", [False, True])
def test_cancel_ends_the_compilers(tmp_path, scratch, stuck_compiler, compiling):
    build = LibraryBuild(written(0), tmp_path / "model.so", None)
    pid = stuck_compiler() if compiling else None
    build.cancel()
    assert "cancelled" in build.wait()
    assert not list(scratch.iterdir())
    assert not compiling or eventually(lambda: ended(pid))


def test_killing_the_parents_whole_group_ends_the_compilers(tmp_path, scratch, stuck_compiler):
    program = "import sys, regrow.score.library as l; l.LibraryBuild(sys.argv[1], 'model.so', None).wait()"
    with subprocess.Popen(
        [sys.executable, "-c", program, written(0)], cwd=tmp_path, process_group=0
    ) as parent:
        try:
            pid = stuck_compiler()
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    assert eventually(lambda: ended(pid) and not list(scratch.iterdir()))
    assert not (tmp_path / "model.so").exists()
