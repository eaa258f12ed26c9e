"""Runs rules through Great Expectations, quietly and a few columns at a time."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import great_expectations as gx
import pyarrow as pa
import pyarrow.compute as pc
from great_expectations.data_context.types.base import DataContextConfig, InMemoryStoreBackendDefaults

from regrow.checks.rules import Rule
from regrow.checks.suite import BETWEEN, FILLED, MEDIAN, SPREAD

_CELLS_AT_ONCE = 5_000_000
_RULES_AT_ONCE = 200
# What has to lie within an expectation's bounds, for the kinds that make up a drafted suite.
_BOUNDED: dict[str, Callable[[pa.ChunkedArray], list[Any]]] = {
    BETWEEN: lambda column: [end for end in pc.min_max(column).as_py().values() if end is not None],
    MEDIAN: lambda column: pc.quantile(column).to_pylist(),
    SPREAD: lambda column: [pc.stddev(column, ddof=1).as_py()],
    FILLED: lambda column: [1 - column.null_count / len(column)],
}


@dataclass(frozen=True)
class Outcome:
    rule: Rule
    passed: bool
    result: dict[str, Any]
    """Great Expectations' own result: observed_value, unexpected_count and so on."""
    error: str | None = None


def run_rules(table: pa.Table, rules: Sequence[Rule], *, list_rows: bool = False) -> list[Outcome]:
    """Outcomes in the suite's order. `list_rows` adds the position of every unexpected row."""
    outcomes = []
    if len(rules) > _RULES_AT_ONCE or len(table) * table.num_columns > _CELLS_AT_ONCE:
        # Great Expectations is slow and copies columns, so bounds that clearly hold are checked in Arrow.
        outcomes = [Outcome(rule, True, {}) for rule in rules if _passes_in_arrow(rule, table)]
    passed = {outcome.rule for outcome in outcomes}
    for group, columns in _groups(table, [rule for rule in rules if rule not in passed]):
        # Rules on the table itself must not see the aliases that the others may need.
        for _, same_level in groupby(group, lambda rule: bool(rule.columns)):
            outcomes += _run_group(table.select(columns), list(same_level), list_rows)
    return sorted(outcomes, key=lambda outcome: outcome.rule.number)


def _passes_in_arrow(rule: Rule, table: pa.Table) -> bool:
    if rule.kind not in _BOUNDED or rule.kwargs.keys() - {"column", "min_value", "max_value", "mostly"}:
        return False
    column = table[rule.kwargs["column"]]
    low, high = rule.kwargs.get("min_value", -float("inf")), rule.kwargs.get("max_value", float("inf"))
    if rule.kind != FILLED and not pa.types.is_floating(column.type):
        return False
    observed = _BOUNDED[rule.kind](column)
    numeric = all(isinstance(value, int | float) for value in (low, high, *observed))
    return numeric and all(low <= value <= high for value in observed)


def _groups(table: pa.Table, rules: Sequence[Rule]) -> Iterator[tuple[list[Rule], list[str]]]:
    """Rules that run together, with the columns they read."""
    names = table.column_names
    group: list[Rule] = []
    columns: set[str] = set()
    for rule in rules:
        needed = set(names if rule.kind.startswith("expect_table_column") else rule.columns)
        if condition := rule.kwargs.get("row_condition"):
            needed |= {name for name in names if name in str(condition)}
        too_wide = not needed <= columns and len(columns | needed) * len(table) > _CELLS_AT_ONCE
        if group and (too_wide or len(group) == _RULES_AT_ONCE):
            yield group, [name for name in names if name in columns]
            group, columns = [], set()
        group.append(rule)
        columns |= needed
    if group:
        yield group, [name for name in names if name in columns]


def _aliases(names: Sequence[str], rules: Sequence[Rule]) -> dict[str, str]:
    """Great Expectations takes the first column that matches in any case, so `x` and `X` get aliases."""
    spellings, read = Counter(map(str.casefold, names)), {name for rule in rules for name in rule.columns}
    unused = "_" * (max(map(len, names), default=0) + 1)
    return {
        name: f"{unused}{index}"
        for index, name in enumerate(names)
        if name in read and spellings[name.casefold()] > 1
    }


def _run_group(table: pa.Table, rules: Sequence[Rule], list_rows: bool) -> Iterator[Outcome]:
    aliases = _aliases(table.column_names, rules)
    for name, alias in aliases.items():
        table = table.append_column(alias, table[name])  # a row condition still reads the name
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars={"globally": False},  # type: ignore[arg-type]  # as in great_expectations.yml
        analytics_enabled=False,
    )
    with warnings.catch_warnings(action="ignore"):
        context = gx.get_context(project_config=config, mode="ephemeral")
        asset = context.data_sources.add_pandas("regrow").add_dataframe_asset("rows")
        frame = table.to_pandas(split_blocks=True, ignore_metadata=True)
        batch = asset.add_batch_definition_whole_dataframe("batch").get_batch({"dataframe": frame})
        suite = gx.ExpectationSuite("regrow", [rule.reading(aliases) for rule in rules])
        results = batch.validate(suite, result_format="COMPLETE" if list_rows else "BASIC").results
    by_number = {rule.number: rule for rule in rules}
    for result in results:
        assert result.expectation_config is not None
        rule = by_number[result.expectation_config.meta["number"]]
        yield Outcome(rule, bool(result.success), result.result, _error(result.exception_info))


def _error(info: dict[Any, Any]) -> str | None:
    """Great Expectations reports an error either directly or under the metric that raised it."""
    for error in [info] if "raised_exception" in info else info.values():
        if error["raised_exception"]:
            return str(error["exception_message"])
    return None
