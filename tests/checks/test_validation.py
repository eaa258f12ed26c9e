import json

import great_expectations as gx
import numpy as np
import pytest

from regrow.checks.settings import CheckSettings
from regrow.checks.suite import draft_suite
from regrow.checks.validation import validate
from regrow.errors import SpecError
from tests.checks.tables import customers, parsed, replaced, types_of, with_cells

ADULT = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "age", "min_value": -50}}


def check(table, *expectations, already_bad=None, settings=None, **options):
    suite = json.dumps({"name": "mine", "expectations": expectations})
    settings = settings or CheckSettings()
    return validate(table, suite, settings, already_bad=already_bad or {}, source="new.csv", **options)


def expect(kind, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": kwargs}


def with_bad_ages(rows, bad):
    return with_cells(customers(rows), "age", dict.fromkeys(range(bad), -99.0))


@pytest.mark.parametrize(
    ("rows", "bad", "fails"),
    [(1000, 50, False), (1000, 51, True), (5, 1, False), (20, 3, False), (20, 4, True), (1, 1, True)],
)
def test_a_few_bad_rows_are_quarantined_and_many_fail(rows, bad, fails):
    result = check(with_bad_ages(rows, bad), ADULT)
    assert list(result.bad_rows) == list(range(bad))
    assert bool(result.failures) == fails


def test_the_failure_names_file_column_value_and_fix():
    (failure,) = check(with_bad_ages(30_000, 20_000), ADULT).failures
    assert failure.startswith("new.csv: 20,000 of 30,000 rows are bad")
    assert "'age' is -99, but should be at least -50" in failure
    assert "max_bad_share" in failure


def test_unparsed_rows_count_towards_the_share():
    result = check(with_bad_ages(100, 3), ADULT, already_bad=dict.fromkeys([2, 50, 51, 52], "ragged"))
    assert "6 of 100" in result.failures[0]
    assert result.bad_rows[2].startswith("ragged; 'age' is -99")


def test_an_empty_batch_fails():
    assert check(customers(5).slice(0, 0)).failures == ("new.csv has no rows. Export it again.",)


@pytest.mark.parametrize(
    ("rows", "recent", "expected"),
    [
        (100, [1000, 1100, 950], "warns"),
        (100, [500_000, 1000, 1100], "warns"),
        (450, [1000, 1100, 950], "warns"),
        (900, [1000, 1100, 950], "passes"),
        (100, [500_000], "passes"),
        (10, [1000, 1100, 120, 900], "passes"),
    ],
)
def test_truncation_is_checked_only_against_steady_batches(rows, recent, expected):
    result = check(customers(rows), recent_sizes=recent)
    assert ("fails" if result.failures else "warns" if result.warnings else "passes") == expected


def test_a_small_batch_fails_if_it_ends_in_a_broken_row_or_the_spec_says_so():
    def failures(**options):
        return check(customers(100), recent_sizes=[1000] * 3, **options).failures

    assert "truncated" in failures(already_bad={99: "ragged"})[0]
    assert "truncated" in failures(settings=CheckSettings(min_batch_share=0.2))[0]
    assert failures(already_bad={50: "ragged"}) == ()


def test_columns_that_differ_only_in_case_stay_apart():
    table = parsed({"x": [1, 2, 3, 4] * 25, "X": [10, 20, 30, 40] * 24 + [10, 20, 0, 99]})
    on_twin = {"type": "comparison", "column": {"name": "X"}, "operator": "==", "parameter": 99}
    result = check(
        table,
        expect("column_mean_to_be_between", column="X", min_value=20),
        expect("table_columns_to_match_ordered_list", column_list=["x", "X"]),
        expect("column_mean_to_be_between", column="x", max_value=3),
        expect("column_pair_values_a_to_be_greater_than_b", column_A="X", column_B="x"),
        expect("select_column_values_to_be_unique_within_record", column_list=["x", "X"]),
        expect("column_values_to_be_between", column="x", max_value=3, row_condition=on_twin),
    )
    assert (result.failures, list(result.bad_rows)) == ((), [98, 99])
    assert result.bad_rows[98].startswith("'X' is 0 and 'x' is 3")


def test_a_partial_batch_is_only_checked_row_by_row():
    mean = expect("column_mean_to_be_between", column="age", max_value=0)
    table = with_bad_ages(100, 1).select(["age"])
    absent = expect("column_values_to_not_be_null", column="plan")
    result = check(table, ADULT, mean, absent, partial=True, recent_sizes=[9000] * 5)
    assert (result.checks, result.failures, list(result.bad_rows)) == (1, (), [0])


def test_users_own_expectations_run_silently(capfd):
    table = parsed({"a": [1, 2, 9, 4] * 25, "b": [5] * 100, "code": ["x1"] * 99 + ["?"]})
    on_code = {"type": "comparison", "column": {"name": "code"}, "operator": "==", "parameter": "?"}
    result = check(
        table,
        expect("column_pair_values_a_to_be_greater_than_b", column_A="b", column_B="a"),
        expect("column_values_to_match_regex", column="code", regex=r"^x\d"),
        expect("column_values_to_be_between", column="a", max_value=3, row_condition=on_code),
        expect("column_values_to_be_between", column="a", max_value=5, mostly=0.7),
        expect("column_max_to_be_between", column="a", max_value=5) | {"severity": "warning"},
        expect("table_columns_to_match_set", column_set=["a", "b", "code"]),
        expect("table_row_count_to_be_between", min_value=101),
        settings=CheckSettings(max_bad_share=0.5),
    )
    statuses = [each.status for each in result.results]
    assert statuses == [*["quarantined"] * 3, "passed", "warned", "passed", "failed"]
    assert list(result.bad_rows) == [*range(2, 100, 4), 99]
    assert result.bad_rows[2].startswith("'b' is 5 and 'a' is 9")
    assert "found 100" in result.failures[0]
    assert capfd.readouterr() == ("", "")


def test_a_suite_that_great_expectations_wrote_is_read():
    adult = gx.expectations.ExpectColumnValuesToBeBetween(
        column="age", min_value=-50, notes="From the manual."
    )
    entry = adult.configuration.to_json_dict() | {"id": "6f1f7f0c-93f6-4b0e-8a54-3a3f3f0e5d11"}
    assert list(check(with_bad_ages(100, 1), entry).bad_rows) == [0]


def test_a_row_count_is_checked_when_it_is_the_only_expectation():
    assert not check(customers(9), expect("table_row_count_to_equal", value=9)).failures


def test_a_misspelt_column_warns_and_a_dropped_one_does_not():
    expectations = [expect("column_values_to_not_be_null", column=name) for name in ("spent", "notes")]
    (warning,) = check(customers(9), *expectations, left_out=["notes"]).warnings
    assert "Did you mean 'spend'?" in warning


def test_dates_are_compared_with_a_time_column():
    table = parsed({"at": np.array(["2019-12-31", "2020-01-01", "2020-06-01T12"], "datetime64[us]")})
    assert list(
        check(table, expect("column_values_to_be_between", column="at", min_value="2020-01-01")).bad_rows
    ) == [0]


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        (expect("column_values_to_be_betwen", column="age"), "Did you mean"),
        (expect("column_values_to_be_between", column="age", minimum=1), "minimum"),
        (expect("column_values_to_be_between", column="plan", min_value=1), "same type"),
        (expect("column_values_to_match_regex", column="plan", regex="("), "regular expression"),
        (expect("column_values_to_be_in_set", value_set=[1]), "column field required"),
        (expect("column_values_to_match_like_pattern", column="plan", like_pattern="a%"), "No provider"),
        (ADULT | {"severity": "grave"}, "everity"),
        (ADULT | {"meta": {"min_rows": "many"}}, "min_rows"),
        (ADULT | {"mostly": 0.9}, "unknown key 'mostly'"),
        ({"kwargs": {}}, 'needs a "type"'),
    ],
)
def test_a_mistake_names_the_file_and_the_expectation(mistake, hint, capfd):
    with pytest.raises(SpecError, match=rf"expectations\.json, expectation 2 \(.*?\): .*{hint}"):
        check(customers(20), ADULT, mistake)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("text", ["", "{", "[]", '{"expectations": [3]}'])
def test_text_that_is_no_suite_is_refused(text):
    with pytest.raises(SpecError, match=r"expectations\.json is not a valid suite"):
        validate(customers(5), text, CheckSettings(), already_bad={}, source="new.csv")


def test_a_wide_table_gives_the_same_findings_as_a_narrow_one():
    rng = np.random.default_rng(0)
    table = parsed({f"x{number}": rng.normal(50, 5, 200) for number in range(500)})
    suite = draft_suite(table, types_of(table), target=None, time=None)
    table = with_cells(replaced(table, "x1", [None] * 200), "x2", {7: 1e9})
    table = replaced(table, "x3", table["x3"].to_numpy() / 100)
    wide, narrow = (
        validate(each, suite, CheckSettings(), already_bad={}, source="new.csv")
        for each in (table, table.select(range(5)))
    )
    assert (len(wide.failures), list(wide.bad_rows)) == (3, [7])
    assert (wide.failures, wide.bad_rows) == (narrow.failures, narrow.bad_rows)
