"""Says in plain words what an expectation asks and how a batch or a row broke it."""

import math
from typing import Any

from regrow.checks.rules import Rule
from regrow.figures import figure, percent

_UNSAID = {"column", "column_A", "column_B", "column_list", "condition_parser", "result_format", "batch_id"}


def asked(rule: Rule) -> str:
    """Such as "'age': values to be between (min_value 0, max_value 120)"."""
    words = rule.kind.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    terms = ", ".join(f"{key} {shown(value)}" for key, value in rule.kwargs.items() if key not in _UNSAID)
    columns = ", ".join(map(repr, rule.columns))
    return (f"{columns}: " if columns else "") + f"expected {words}" + (f" ({terms})" if terms else "")


def row_reason(rule: Rule, values: list[Any]) -> str:
    """Why a row with these values, one for each of the rule's columns, is bad."""
    found = " and ".join(
        f"{name!r} is {shown(value)}" for name, value in zip(rule.columns, values, strict=True)
    )
    if rule.expectation.description:
        return f"{found} ({rule.expectation.description})"
    match rule.kind:
        case "expect_column_values_to_not_be_null":
            return found
        case "expect_column_values_to_be_between" if rule.needs.only_numbers and abs(values[0]) == math.inf:
            return f"{found}, but should be finite"
        case "expect_column_values_to_be_between":
            return f"{found}, but should be {_bounds(rule)}"
        case "expect_column_values_to_be_in_set":
            return f"{found}, which is not one of {shown(rule.kwargs['value_set'])}"
    return f"{found} ({asked(rule).split(': expected ')[-1].replace(' to ', ' should ', 1)})"


def batch_reason(rule: Rule, observed: Any) -> str:
    """Why the batch as a whole breaks the rule."""
    column = repr(rule.kwargs.get("column"))
    if rule.expectation.description:
        return f"{rule.expectation.description} (found {shown(observed)})."
    match rule.kind:
        case _ if observed is None:
            return f"{asked(rule)}, but found nothing to measure."
        case "expect_column_proportion_of_non_null_values_to_be_between" if "max_value" not in rule.kwargs:
            return (
                f"{column} is empty in {f'{percent(1 - observed)} of the rows' if observed else 'every row'}."
            )
        case "expect_column_median_to_be_between" if observed in (math.inf, -math.inf):
            return f"{column} is infinite in most rows."
        case "expect_column_median_to_be_between" | "expect_column_stdev_to_be_between":
            measure = "median" if "median" in rule.kind else "standard deviation"
            cause = "it holds one value only" if is_stuck(rule, observed) else "its units may have changed"
            return f"The {measure} of {column} is {shown(observed)}, but should be {_bounds(rule)}: {cause}."
    return f"{asked(rule)}, but found {shown(observed)}."


def is_stuck(rule: Rule, observed: Any) -> bool:
    """Whether a check of the spread met a constant, up to rounding."""
    if rule.kind != "expect_column_stdev_to_be_between" or observed is None:
        return False
    return bool(observed < 1e-5 * float(rule.kwargs.get("min_value") or 0))


def shown(value: Any) -> str:
    if value is None:
        return "empty"
    if isinstance(value, float):
        return figure(value, 6)
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 120 else f"{text[:117]}..."


def _bounds(rule: Rule) -> str:
    sides = [("min", "above", "at least"), ("max", "below", "at most")]
    return " and ".join(
        f"{strict if rule.kwargs.get(f'strict_{side}') else loose} {shown(bound)}"
        for side, strict, loose in sides
        if (bound := rule.kwargs.get(f"{side}_value")) is not None
    )
