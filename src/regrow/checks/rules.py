"""Reads a suite into expectations. Only the documented classes of Great Expectations are used."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

import msgspec
import pyarrow as pa
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations import Expectation

from regrow.checks.suite import SUITE_FILE, Revision, Suite
from regrow.errors import SpecError, did_you_mean

_OPTIONS = {"description", "notes", "severity"}
# These are in suites that Great Expectations wrote, and have no effect on a check.
_UNUSED = {"id", "rendered_content", "success_on_last_run", "expectation_context"}
_KEYS = {"type", "kwargs", "meta", *_OPTIONS, *_UNUSED}
COLUMN_KEYS = ("column", "column_A", "column_B")


class _Needs(msgspec.Struct, frozen=True):
    """regrow's keys in an expectation's `meta`: what a batch must have for the expectation to apply."""

    min_rows: int = 0
    min_values: int = 0
    only_numbers: bool = False
    """So that drafted bounds are skipped once the spec makes their column a category."""


@dataclass(frozen=True, eq=False)
class Rule:
    number: int
    kind: str
    kwargs: dict[str, Any]
    needs: _Needs
    expectation: Expectation

    @property
    def columns(self) -> list[str]:
        listed = () if self.kind.startswith("expect_table") else self.kwargs.get("column_list", ())
        return [*(self.kwargs[key] for key in COLUMN_KEYS if key in self.kwargs), *listed]

    @property
    def row_level(self) -> bool:
        """Whether it checks each row. Only such expectations can let a share of the rows fail."""
        return hasattr(self.expectation, "mostly")

    @property
    def only_warns(self) -> bool:
        return self.expectation.severity != "critical"

    @property
    def works_on_subsets(self) -> bool:
        """Whether it can check a part of a batch: it checks each row, or says how many rows it needs."""
        return self.row_level or bool(self.needs.min_rows or self.needs.min_values)

    def applies_to(self, table: pa.Table, names: Collection[str]) -> bool:
        return len(table) >= self.needs.min_rows and all(
            name in names
            and len(table) - table[name].null_count >= self.needs.min_values
            and (pa.types.is_floating(table[name].type) or not self.needs.only_numbers)
            for name in self.columns
        )

    def reading(self, aliases: Mapping[str, Any]) -> Expectation:
        """The expectation, with other names for some of its columns."""
        if aliases.keys().isdisjoint(self.columns):
            return self.expectation
        named = {key: aliases[self.kwargs[key]] for key in COLUMN_KEYS if self.kwargs.get(key) in aliases}
        if listed := self.kwargs.get("column_list"):
            named["column_list"] = [aliases.get(name, name) for name in listed]
        return self.expectation.copy(update=named)

    def error(self, problem: str) -> SpecError:
        return _error(self.number, self.kind, self.kwargs, problem)


def read_rules(suite_text: str, revision: Revision) -> list[Rule]:
    try:
        entries = msgspec.json.decode(suite_text, type=Suite).expectations
    except msgspec.DecodeError as error:
        raise SpecError(f"{SUITE_FILE} is not a valid suite: {error}. Correct the file.") from None
    known = _expectation_classes(Expectation)
    removed = set(map(repr, revision.removed))
    return [
        _read_rule(number, entry, known)
        for number, entry in enumerate([*entries, *revision.added], 1)
        if number > len(entries) or repr(entry) not in removed
    ]


def _expectation_classes(base: Any) -> dict[str, type[Expectation]]:
    """By their type in a suite. The user's own subclasses are included."""
    found = {kind: base} if (kind := getattr(base, "expectation_type", "")) else {}
    for subclass in base.__subclasses__():
        found |= _expectation_classes(subclass)
    return found


def _read_rule(number: int, entry: dict[str, Any], known: Mapping[str, type[Expectation]]) -> Rule:
    kind, kwargs = str(entry.get("type")), entry.get("kwargs")
    if not isinstance(kwargs, dict) or "type" not in entry:
        raise _error(number, kind, {}, 'It needs a "type" and an object of "kwargs".')
    if kind not in known:
        raise _error(number, kind, kwargs, f"There is no such type.{did_you_mean(kind, known)}")
    for key in sorted(entry.keys() - _KEYS):
        raise _error(number, kind, kwargs, f"It has the unknown key {key!r}.{did_you_mean(key, _KEYS)}")
    try:
        needs = msgspec.convert(entry.get("meta") or {}, _Needs)
        options = {key: entry[key] for key in _OPTIONS if entry.get(key)} | kwargs
        options["meta"] = {"number": number}
        expectation = known[kind](**options)
    except (GreatExpectationsError, ValueError, TypeError) as error:
        raise _error(number, kind, kwargs, str(error)) from None
    for side in ("min_value", "max_value"):
        # Great Expectations reads "2024-01-01" as a date, which pandas refuses to compare with a time.
        if type(bound := getattr(expectation, side, None)) is date:
            expectation = expectation.copy(update={side: datetime.combine(bound, time())})
    return Rule(number, kind, kwargs, needs, expectation)


def _error(number: int, kind: str, kwargs: dict[str, Any], problem: str) -> SpecError:
    column = f" on {kwargs['column']!r}" if "column" in kwargs else ""
    problem = " ".join(problem.split())[:400].rstrip(".")
    stop = "" if problem.endswith("?") else "."
    return SpecError(
        f"{SUITE_FILE}, expectation {number} ({kind!r}{column}): {problem}{stop} Correct or remove it."
    )
