"""Validates a batch: which rows go to quarantine, and whether the whole batch fails."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from regrow.checks.engine import Outcome, run_rules
from regrow.checks.rules import COLUMN_KEYS, Rule, read_rules
from regrow.checks.settings import CheckResult, CheckSettings, Validation
from regrow.checks.suite import BETWEEN, FILLED, MEDIAN, SPREAD, SUITE_FILE, Revision
from regrow.errors import did_you_mean
from regrow.figures import count, figure, percent
from regrow.system.spill import rows_of

_RECENT_BATCHES = 14
_SMALL = 0.6
_MOST_SENTENCES = 10
_ROWS_WORTH_LISTING = 10_000
_NOT_SHOWN = {*COLUMN_KEYS, "column_list", "condition_parser", "result_format", "batch_id"}


def validate(
    table: pa.Table,
    suite_text: str,
    settings: CheckSettings,
    *,
    already_bad: Mapping[int, str],
    source: str,
    partial: bool = False,
    recent_sizes: Sequence[int] = (),
    left_out: Collection[str] | None = None,
    revision: Revision | None = None,
    new_rows: np.ndarray | None = None,
    corrections: bool = False,
    scratch: Path | None = None,
) -> Validation:
    """Check parsed rows against a suite.

    `already_bad` are rows that could not be parsed. A `partial` batch (late labels, corrections) is only
    checked row by row. `recent_sizes` are the row counts of earlier whole batches, oldest first.
    `left_out` are columns that the table lacks on purpose. An expectation on any other absent column warns.

    If only the rows at the indices `new_rows` are not stored yet, they are checked on their own, because the other
    rows would hide their errors. `corrections` are not a random sample, so for them only row checks do this.
    """
    rules = read_rules(suite_text, revision or Revision())
    if len(table) == 0:
        return Validation(1, failures=(f"{source} has no rows. Export it again.",))
    names = set(table.column_names)
    absent = {name for rule in rules for name in rule.columns} - names
    unknown = [] if partial or left_out is None else sorted(absent - set(left_out))
    rules = [rule for rule in rules if rule.row_level or not partial]
    whole, broken_end, parts = table, len(table) - 1 in already_bad, [(table, rules)]
    if new_rows is not None:
        table = rows_of(whole, new_rows, scratch)
        indices = np.flatnonzero(np.isin(new_rows, list(already_bad))).tolist()
        already_bad = {index: already_bad[new_rows[index]] for index in indices}
        on_new_rows = {rule for rule in rules if (rule.row_level if corrections else rule.works_on_subsets)}
        parts = [
            (table, [rule for rule in rules if rule in on_new_rows]),
            (whole, [rule for rule in rules if rule not in on_new_rows]),
        ]
    outcomes = []
    for rows, its_rules in parts:
        for outcome in run_rules(rows, [rule for rule in its_rules if rule.applies_to(rows, names)]):
            if outcome.error is None:
                outcomes.append(outcome)
            elif not (partial and outcome.rule.kwargs.get("row_condition")):  # it may read an absent column
                raise outcome.rule.error(outcome.error)

    results = [_result(outcome) for outcome in outcomes]
    fix = f"Fix the data, or edit {SUITE_FILE} if it is right."
    failures = [f"{source}: {result.detail} {fix}" for result in results if result.status == "failed"]
    warnings = [f"{source}: {result.detail}" for result in results if result.status == "warned"]
    warnings += [
        f"{SUITE_FILE} names {name!r}, which {source} lacks; it was not checked.{did_you_mean(name, names)}"
        for name in unknown[: 2 * _MOST_SENTENCES]
    ]

    broken = [outcome for outcome in outcomes if _result(outcome).status == "quarantined"]
    allowed = max(int(settings.max_bad_share * len(table)), min(settings.few_bad_rows, len(table) // 2))
    # Listing millions of rows of a batch that fails anyway would only fill the memory.
    listed = [outcome for outcome in broken if _unexpected(outcome) <= max(allowed, _ROWS_WORTH_LISTING)]
    bad_rows = _bad_rows(table, listed, already_bad)
    bad = max([len(bad_rows), *map(_unexpected, broken)])
    if bad > allowed:
        worst = max(broken, key=_unexpected, default=None)
        if worst is not None and _unexpected(worst) > len(already_bad):
            example = _example(worst)
        else:
            example = next(iter(already_bad.values()))
        # An unreadable column also looks empty, but this message says why, so it comes first.
        failures.insert(
            0 if len(already_bad) > allowed else len(failures),
            f"{source}: {bad:,} of {count(len(table), 'row')} are bad, and at most "
            f"{percent(settings.max_bad_share)} may be; for example, {example.rstrip('.')}. "
            f"Fix the data, edit {SUITE_FILE}, or raise max_bad_share under [checks].",
        )

    if not partial and (usual := _steady_size(recent_sizes)):
        short = f"{source} has {count(len(whole), 'row')}, where recent batches had {usual:,} or more"
        # A small batch may be a holiday, or the first of daily files. Its rows are valid either way.
        is_small = len(whole) < _SMALL * usual and settings.min_batch_share != 0
        if len(whole) < (settings.min_batch_share or 0) * usual:
            failures.append(f"{short}: it looks truncated. Export it again, or lower min_batch_share.")
        elif is_small and broken_end:
            failures.append(f"{short}, and its last row is broken: it looks truncated. Export it again.")
        elif is_small:
            warnings.append(f"{short}. If it was truncated, send it again: only the missing rows are added.")
    if new_rows is not None:
        bad_rows = {int(new_rows[index]): reason for index, reason in bad_rows.items()}
    return Validation(len(results), _shortened(failures), _shortened(warnings), bad_rows, tuple(results))


def _shortened(sentences: list[str]) -> tuple[str, ...]:
    """A broken wide table would give a message for every column."""
    rest = len(sentences) - _MOST_SENTENCES
    return (*sentences[:_MOST_SENTENCES], f"And {rest:,} more.") if rest > 1 else tuple(sentences)


def _unexpected(outcome: Outcome) -> int:
    return outcome.result.get("unexpected_count") or 0


def _example(outcome: Outcome) -> str:
    rule, values = outcome.rule, outcome.result.get("partial_unexpected_list")
    if not values or len(rule.columns) != 1:
        return _describe(rule)
    return _row_reason(rule, [values[0] if values[0] == values[0] else None])


def _result(outcome: Outcome) -> CheckResult:
    rule, observed = outcome.rule, outcome.result.get("observed_value")
    columns = ", ".join(rule.columns)
    # An infinite value leaves no spread to measure; the check of the range reports it.
    if outcome.passed or (rule.needs.min_values and observed is None and not rule.row_level):
        return CheckResult(rule.kind, columns, "passed")
    if _unexpected(outcome) and rule.row_level:
        detail = f"{count(_unexpected(outcome), 'row')} broke a check; for example, {_example(outcome)}."
        return CheckResult(rule.kind, columns, "warned" if rule.only_warns else "quarantined", detail)
    # A constant column is not a change of units: a day's batch has one exchange rate.
    warns = rule.only_warns or (rule.needs.min_values > 0 and _found_constant(rule, observed))
    return CheckResult(rule.kind, columns, "warned" if warns else "failed", _batch_reason(rule, observed))


def _bad_rows(table: pa.Table, broken: Sequence[Outcome], already_bad: Mapping[int, str]) -> dict[int, str]:
    reasons = dict(already_bad)
    for outcome in run_rules(table, [outcome.rule for outcome in broken], list_rows=True):
        rows = [int(row) for row in outcome.result["unexpected_index_list"]]
        cells = [table[name].take(rows).to_pylist() for name in outcome.rule.columns]
        for row, *values in zip(rows, *cells, strict=True):
            if row in already_bad and None in values:
                continue  # empty only because it could not be parsed
            reason = _row_reason(outcome.rule, values)
            if row not in reasons:
                reasons[row] = reason
            elif len(reasons[row]) < 500:
                reasons[row] += f"; {reason}"
    return dict(sorted(reasons.items()))


def _steady_size(sizes: Sequence[int]) -> int | None:
    """The size of the smallest recent batch, if there were several and their sizes were similar."""
    recent = sizes[-_RECENT_BATCHES:]
    steady = len(recent) >= 3 and min(recent) >= max(100, statistics.median(recent) / 2)
    return min(recent) if steady else None


def _describe(rule: Rule) -> str:
    """Such as "'age': expected values to be between (min_value 0, max_value 120)"."""
    columns = ", ".join(map(repr, rule.columns))
    return (f"{columns}: " if columns else "") + f"expected {_requirement(rule)}"


def _requirement(rule: Rule) -> str:
    words = rule.kind.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    terms = ", ".join(f"{key} {_shown(value)}" for key, value in rule.kwargs.items() if key not in _NOT_SHOWN)
    return words + (f" ({terms})" if terms else "")


def _row_reason(rule: Rule, values: list[Any]) -> str:
    """Why a row with these values, one for each of the rule's columns, is bad."""
    cells = zip(rule.columns, values, strict=True)
    found = " and ".join(f"{name!r} is {_shown(value)}" for name, value in cells)
    if rule.expectation.description:
        return f"{found} ({rule.expectation.description})"
    if rule.kind == "expect_column_values_to_not_be_null":
        return found
    if rule.kind == BETWEEN:
        is_infinite = rule.needs.only_numbers and abs(values[0]) == math.inf
        return f"{found}, but should be {'finite' if is_infinite else _bounds(rule)}"
    if rule.kind == "expect_column_values_to_be_in_set":
        return f"{found}, which is not one of {_shown(rule.kwargs['value_set'])}"
    return f"{found} (expected {_requirement(rule)})"


def _batch_reason(rule: Rule, observed: Any) -> str:
    """Why the batch as a whole breaks the rule."""
    column = repr(rule.kwargs.get("column"))
    if rule.expectation.description:
        return f"{rule.expectation.description} (found {_shown(observed)})."
    if observed is None:
        return f"{_describe(rule)}, but found nothing to measure."
    if rule.kind == FILLED and "max_value" not in rule.kwargs:
        return f"{column} is empty in {f'{percent(1 - observed)} of the rows' if observed else 'every row'}."
    if rule.kind == MEDIAN and observed in (math.inf, -math.inf):
        return f"{column} is infinite in most rows."
    if rule.kind in (MEDIAN, SPREAD):
        measure = "median" if rule.kind == MEDIAN else "standard deviation"
        cause = "it holds one value only" if _found_constant(rule, observed) else "its units may have changed"
        return f"The {measure} of {column} is {_shown(observed)}, but should be {_bounds(rule)}: {cause}."
    return f"{_describe(rule)}, but found {_shown(observed)}."


def _found_constant(rule: Rule, observed: Any) -> bool:
    """Whether a check of the standard deviation found a constant column, up to rounding."""
    if rule.kind != SPREAD or observed is None:
        return False
    return bool(observed < 1e-5 * float(rule.kwargs.get("min_value") or 0))


def _shown(value: Any) -> str:
    if value is None:
        return "empty"
    if isinstance(value, float):
        return figure(value, 6)
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 120 else f"{text[:117]}..."


def _bounds(rule: Rule) -> str:
    sides = [("min", "above", "at least"), ("max", "below", "at most")]
    return " and ".join(
        f"{strict if rule.kwargs.get(f'strict_{side}') else loose} {_shown(bound)}"
        for side, strict, loose in sides
        if (bound := rule.kwargs.get(f"{side}_value")) is not None
    )
