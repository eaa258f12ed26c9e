import sys

import pyarrow as pa
import pytest

from regrow.checks import validation
from regrow.checks.settings import CheckSettings
from regrow.checks.suite import draft_suite
from regrow.checks.validator import validate, validator_beside
from regrow.errors import SpecError

USUAL = pa.table({"size": [float(number % 17) for number in range(200)]})
ODD = pa.table({"size": [*USUAL["size"].to_pylist(), 1e9]})


def checked(suite):
    return validate(ODD, suite, CheckSettings(), already_bad={}, source="odd.csv")


def test_another_process_gives_the_same_verdicts_and_errors(monkeypatch):
    suite = draft_suite(USUAL, {"size": "number"}, target=None, time=None)
    here = checked(suite)
    assert list(here.bad_rows) == [200]
    monkeypatch.delitem(sys.modules, "great_expectations")
    with validator_beside():
        monkeypatch.undo()
        with monkeypatch.context() as patch:
            patch.delattr(validation, "validate")
            assert [checked(suite), checked(suite)] == [here, here]
        with pytest.raises(SpecError, match="There is no such type"):
            checked(suite.replace("median", "middle"))
        assert checked(suite) == here
