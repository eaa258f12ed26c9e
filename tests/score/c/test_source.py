import re
import subprocess

import numpy as np
import pytest

from regrow.errors import DataError
from regrow.score.c.compiler import find_compiler
from regrow.score.c.source import write_source
from regrow.score.library import Library
from tests.score.forests import KINDS, assert_same_bits, hard_rows, oracle, train, written

pytest.importorskip("tl2cgen")
pytestmark = pytest.mark.skipif(find_compiler() is None, reason="no C compiler")

PROGRAM = r"""
#include <stdio.h>
#include "regrow_model.h"
int main(void) {
  double row[6] = {0.7 + 0.2 + 0.1, 0.7 + 0.2 + 0.1, 0, 1, -0.5, 7}, score;
  int narrow = regrow_predict(row, 1, 5, 1, &score), right = regrow_predict(row, 1, 6, 1, &score);
  printf("%d %d %a", narrow, right, score);
  return 0;
}
"""


def compile_c(*arguments):
    command = [*find_compiler(), "-std=c99", "-Wall", "-Werror", *arguments, "-lm"]
    return subprocess.run(command, capture_output=True, text=True)


def assert_matches(text, folder, level="-O0"):
    assert (
        compile_c(level, "-shared", "-fPIC", *write_source(text, folder), "-o", folder / "m.so").stderr == ""
    )
    library, rows = Library(folder / "m.so"), hard_rows(text, 2000)
    assert_same_bits(library.predict(rows, raw_score=True), oracle(text, rows, raw_score=True))
    np.testing.assert_allclose(library.predict(rows), oracle(text, rows), rtol=1e-14)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_matches_lightgbm(kind, tmp_path):
    assert_matches(train(4, **KINDS[kind]).model_to_string(), tmp_path)


@pytest.mark.parametrize(
    ("shape", "level"),
    [
        ({"trees": 30}, "-O2"),
        ({"trees": 41, "outputs": 3, "codes": 300}, "-O0"),
        ({"trees": 1, "leaves": (400, 400), "chain": True}, "-O1"),
        ({"trees": 5, "leaves": (900, 900), "spread": 30.0}, "-O0"),
    ],
    ids=str,
)
def test_random_forests_match_lightgbm(shape, level, tmp_path):
    assert_matches(written(2, **shape), tmp_path, level)


def test_a_checkpoint_with_an_unknown_header_is_left_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr("treelite.__version__", "4.999.0")
    assert_matches(written(0), tmp_path)


def test_a_damaged_model_never_reaches_treelite(tmp_path):
    with pytest.raises(DataError, match="do not form a tree"):
        write_source(re.sub(r"left_child=\S+", "left_child=99", written(0)), tmp_path)


def test_a_c_program_gets_lightgbms_score_on_the_values_that_tl2cgen_misreads(tmp_path, capfd):
    text = train(30, zero_as_missing=True).model_to_string()
    sources = write_source(text, tmp_path)
    assert capfd.readouterr() == ("", "")
    (tmp_path / "main.c").write_text(PROGRAM)
    assert compile_c(*sources, tmp_path / "main.c", "-o", tmp_path / "main").stderr == ""
    narrow, right, score = subprocess.check_output([tmp_path / "main"], text=True).split()
    expected = oracle(text, np.array([[0.7 + 0.2 + 0.1, 0.7 + 0.2 + 0.1, 0, 1, -0.5, 7]]))[0]
    assert (narrow, right, float.fromhex(score)) == ("1", "0", expected)
    assert "Fast math" in compile_c("-ffast-math", "-c", sources[0], "-o", tmp_path / "fast.o").stderr
