import multiprocessing
import sys

import pyarrow as pa
import pytest

from regrow.checks import validation
from regrow.checks.settings import CheckSettings
from regrow.checks.suite import draft_suite
from regrow.checks.validator import validate_here, validator_process
from regrow.errors import SpecError

USUAL = pa.table({"size": [float(number % 17) for number in range(200)]})
ODD = pa.table({"size": [*USUAL["size"].to_pylist(), 1e9]})


def checked(validate, suite):
    return validate(ODD, suite, CheckSettings(), already_bad={}, source="odd.csv")


def test_another_process_gives_the_same_verdicts_and_errors(monkeypatch):
    suite = draft_suite(USUAL, {"size": "number"}, target=None, time=None)
    here = checked(validate_here, suite)
    assert list(here.bad_rows) == [200]
    others = set(multiprocessing.active_children())
    monkeypatch.delitem(sys.modules, "great_expectations")
    with validator_process() as validate:
        monkeypatch.undo()
        with monkeypatch.context() as patch:
            patch.delattr(validation, "validate")
            assert [checked(validate, suite), checked(validate, suite)] == [here, here]
        with pytest.raises(SpecError, match="There is no such type"):
            checked(validate, suite.replace("median", "middle"))
        assert checked(validate, suite) == here
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
        assert checked(validate, suite) == here
