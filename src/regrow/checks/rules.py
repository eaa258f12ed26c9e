"""Reads a suite's text into expectations, refusing a mistake by name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

import msgspec
import pyarrow as pa
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations import expectation as gx_base
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import list_registered_expectation_implementations

from regrow.checks.suite import SUITE_FILE, Revision, Suite
from regrow.errors import SpecError, did_you_mean

_ROW_LEVEL = (
    gx_base.ColumnMapExpectation,
    gx_base.ColumnPairMapExpectation,
    gx_base.MulticolumnMapExpectation,
)


class _Needs(msgspec.Struct, frozen=True):
    """regrow's keys in an expectation's `meta`: what a batch must have to be judged."""

    min_rows: int = 0
    min_values: int = 0
    only_numbers: bool = False
    """So that drafted bounds lapse when the spec makes their column a category."""


@dataclass(frozen=True, eq=False)
class Rule:
    number: int
    kind: str
    kwargs: dict[str, Any]
    needs: _Needs
    expectation: gx_base.Expectation

    @property
    def _single(self) -> dict[str, str]:
        return {key: self.kwargs[key] for key in ("column", "column_A", "column_B") if key in self.kwargs}

    @property
    def columns(self) -> list[str]:
        single = list(self._single.values())
        return (
            single if self.kind.startswith("expect_table") else [*single, *self.kwargs.get("column_list", ())]
        )

    @property
    def row_level(self) -> bool:
        return isinstance(self.expectation, _ROW_LEVEL)

    @property
    def only_warns(self) -> bool:
        return self.expectation.severity != "critical"

    @property
    def suits_a_part(self) -> bool:
        """Whether it can judge some of a batch's rows: it looks at each, or says how many it needs."""
        return self.row_level or bool(self.needs.min_rows or self.needs.min_values)

    def applies_to(self, table: pa.Table, names: Collection[str]) -> bool:
        return len(table) >= self.needs.min_rows and all(
            name in names
            and len(table) - table[name].null_count >= self.needs.min_values
            and (pa.types.is_floating(table[name].type) or not self.needs.only_numbers)
            for name in self.columns
        )

    def reading(self, aliases: Mapping[str, str]) -> gx_base.Expectation:
        """The expectation, with other names for some of its columns."""
        if aliases.keys().isdisjoint(self.columns):
            return self.expectation
        named: dict[str, Any] = {key: aliases.get(name, name) for key, name in self._single.items()}
        if listed := self.kwargs.get("column_list"):
            named["column_list"] = [aliases.get(name, name) for name in listed]
        return self.expectation.copy(update=named)

    def mistake(self, problem: str) -> SpecError:
        return _mistake(self.number, self.kind, self.kwargs, problem)


def read_rules(suite_text: str, revision: Revision) -> list[Rule]:
    try:
        entries = msgspec.json.decode(suite_text, type=Suite).expectations
    except msgspec.DecodeError as error:
        raise SpecError(f"{SUITE_FILE} is not a valid suite: {error}. Correct the file.") from None
    known = set(list_registered_expectation_implementations())
    stale = set(map(repr, revision.stale))
    return [
        _read_rule(number, entry, known)
        for number, entry in enumerate([*entries, *revision.fresh], 1)
        if number > len(entries) or repr(entry) not in stale
    ]


def _read_rule(number: int, entry: dict[str, Any], known: Collection[str]) -> Rule:
    kind, kwargs = str(entry.get("type")), entry.get("kwargs")
    if not isinstance(kwargs, dict) or "type" not in entry:
        raise _mistake(number, kind, {}, 'It needs a "type" and an object of "kwargs".')
    if kind not in known:
        raise _mistake(number, kind, kwargs, f"There is no such type.{did_you_mean(kind, known)}")
    try:
        needs = msgspec.convert(entry.get("meta") or {}, _Needs)
        fields: dict[str, Any] = entry | {"id": None, "meta": {"number": number}}
        expectation = ExpectationConfiguration(**fields).to_domain_obj()
    except (GreatExpectationsError, ValueError, TypeError) as error:
        raise _mistake(number, kind, kwargs, str(error)) from None
    for side in ("min_value", "max_value"):
        # Great Expectations reads "2024-01-01" as a date, which pandas refuses to compare with a time.
        if type(bound := getattr(expectation, side, None)) is date:
            expectation = expectation.copy(update={side: datetime.combine(bound, time())})
    return Rule(number, kind, kwargs, needs, expectation)


def _mistake(number: int, kind: str, kwargs: dict[str, Any], problem: str) -> SpecError:
    column = f" on {kwargs['column']!r}" if "column" in kwargs else ""
    problem = " ".join(problem.split())[:400].rstrip(".")
    stop = "" if problem.endswith("?") else "."
    return SpecError(
        f"{SUITE_FILE}, expectation {number} ({kind!r}{column}): {problem}{stop} Correct or remove it."
    )
