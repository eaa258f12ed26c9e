"""The names of history features. A person can read one, and can write one in the spec."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, cast, get_args

from regrow.errors import SpecError
from regrow.tables.options import seconds
from regrow.tables.schema.history_features import (
    Aggregate,
    Arithmetic,
    CalendarPart,
    Grouping,
    HistoryFeature,
    Term,
)
from regrow.tables.schema.schema import Schema

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
_OWN_ROWS = "rows"


def name_of(term: Term, schema: Schema) -> str:
    if isinstance(term, str):
        return term
    if isinstance(term, Arithmetic):
        return f"{_operand(term.left, schema)} {term.operator} {_operand(term.right, schema)}"
    value = term.value and _operand(term.value, schema)
    if term.equals is not None:
        value = f'{value} = "{term.equals}"'
    what = {"since last": "time since last", "since first": "time since first", "distinct": "distinct"}.get(
        term.statistic
    )
    what = what or (
        "share" if term.equals is not None and term.statistic == "mean" else term.statistic
    ) + " of" * bool(value)
    spans = [
        term.window and f"last {_length(term.window, schema)}",
        term.half_life and f"half-life {_length(term.half_life, schema)}",
        term.times and ("last time" if term.times == 1 else f"last {term.times} times"),
        term.earlier and f"{_length(term.earlier, schema)} earlier",
    ]
    parts = [f"{what} {value}" if value else what, *(span for span in spans if span)]
    return f"{_rows(term.grouping, schema)}: {', '.join(parts)}"


def _operand(term: Term, schema: Schema) -> str:
    return term if isinstance(term, str) else f"({name_of(term, schema)})"


def _rows(grouping: Grouping, schema: Schema) -> str:
    source, parts = (
        grouping.events or _OWN_ROWS,
        [*grouping.by, *(f"same {part}" for part in grouping.calendar)],
    )
    if grouping.events and tuple(parts) == schema.events[grouping.events].on:
        return source
    other = f" {'against' if grouping.opposed else 'or'} {grouping.other}" if grouping.other else ""
    return f"{source} by {' and '.join(parts)}{other}" if parts else f"all {source}"


def _length(length: float, schema: Schema) -> str:
    if not schema.dated:
        return f"{length:.15g}"
    unit, size = next((each for each in _UNITS if length % each[1] == 0), _UNITS[-1])
    return f"{length / size:.15g} {unit}{'s' * (length != size)}"


def looks_like_history(text: str) -> bool:
    """SQL has a colon before a space only within quotes, comments and curly or square brackets, and in a lambda."""
    return bool(
        re.search(r": ", re.sub(r"'[^']*'|\"[^\"]*\"|\{.*\}|\[.*\]|lambda [\w, ]+:|--.*|/\*.*\*/", "", text))
    )


def read_name(text: str, schema: Schema, what: str) -> HistoryFeature:
    """The feature that has this name. `what` names it in errors."""
    reader = _Reader(" ".join(text.split()), schema)
    for term, end in reader.term(0, None):
        if end == len(reader.text) and not isinstance(term, str):
            return term
        reader.furthest = max(reader.furthest, end)
    raise SpecError(
        f"{what} is not a history feature that regrow can read, from {reader.text[reader.furthest :]!r:.50} on. Write "
        'it as "orders: sum of amount, last 28 days" or "rows by store: mean of sales, last 3 times", with the '
        "names of your own tables and columns."
    )


class _Reader:
    """Each method yields every reading that starts at a position, with its end, since names may hold any words."""

    def __init__(self, text: str, schema: Schema) -> None:
        self.text, self.schema, self.furthest = text, schema, 0

    def term(self, at: int, source: str | None) -> Iterator[tuple[Term, int]]:
        yield from self._aggregate(at)
        for left, after in self._operand(at, source):
            for operator, start in self._one_of(after, "-/+*", " {} "):
                for right, end in self._operand(start, source):
                    yield Arithmetic(left, cast(Any, operator), right), end

    def _operand(self, at: int, source: str | None) -> Iterator[tuple[Term, int]]:
        yield from self._one_of(at, self._columns(source))
        for _, start in self._one_of(at, "("):
            for term, end in self.term(start, source):
                yield from ((term, after) for _, after in self._one_of(end, ")"))

    def _aggregate(self, at: int) -> Iterator[tuple[Aggregate, int]]:
        for grouping, after in self._grouping(at):
            for _, start in self._one_of(after, [": "]):
                for fields, end in self._statistic(start, grouping.events):
                    for spans, last in self._spans(end):
                        yield Aggregate(grouping, **fields, **spans), last

    def _grouping(self, at: int) -> Iterator[tuple[Grouping, int]]:
        sources: dict[str, str | None] = {_OWN_ROWS: None} | {name: name for name in self.schema.events}
        for word, end in self._one_of(at, sources, "all {}"):
            yield Grouping(sources[word]), end
        for word, after in self._one_of(at, sources):
            source = sources[word]
            if source:
                yield Grouping(source, self.schema.events[source].on), after
            names = self.schema.events[source].on if source else tuple(self.schema.types)
            for by, calendar, end in self._parts(after, names, " by {}"):
                yield Grouping(source, by, calendar), end
                for word, start in self._one_of(
                    end, ["against", "or"] * (len(by) == 1 and not calendar), " {} "
                ):
                    for other, last in self._one_of(start, names):
                        yield Grouping(source, by, (), other, word == "against"), last

    def _parts(
        self, at: int, names: tuple[str, ...], form: str
    ) -> Iterator[tuple[tuple[str, ...], Any, int]]:
        calendar = {f"same {part}": part for part in get_args(CalendarPart) if self.schema.dated}
        for name, after in self._one_of(at, [*names, *calendar], form):
            by, parts = ((name,), ()) if name in names else ((), (calendar[name],))
            yield by, parts, after
            yield from (
                (by + more, parts + others, end) for more, others, end in self._parts(after, names, " and {}")
            )

    def _statistic(self, at: int, source: str | None) -> Iterator[tuple[dict[str, Any], int]]:
        words = {"count": "count", "time since last": "since last", "time since first": "since first"}
        for word, end in self._one_of(at, words):
            yield {"statistic": words[word]}, end
        words |= {f"{name} of": name for name in ("count", "sum", "mean", "min", "max", "rating")}
        words |= {"share of": "mean", "distinct": "distinct"}
        for word, start in self._one_of(at, words, "{} "):
            for value, end in self._operand(start, source):
                if not isinstance(value, Aggregate):
                    yield {"statistic": words[word], "value": value}, end
                    if equals := re.compile(r' = "(.*?)"(?=[,)]|$)').match(self.text, end):
                        yield {"statistic": words[word], "value": value, "equals": equals[1]}, equals.end()

    def _spans(self, at: int) -> Iterator[tuple[dict[str, Any], int]]:
        length, found = r"(\d[\d.e+-]*(?: ?(?!times|earlier)[a-z]+)?)", dict[str, Any]()
        forms = {
            "times": r"last (?:(\d+) times|time)",
            "window": f"last {length}",
            "half_life": f"half-life {length}",
        }
        for fields in (forms, {"earlier": f"{length} earlier"}):
            for field, form in fields.items():
                if match := re.compile(f", {form}").match(self.text, at):
                    if not (size := int(match[1] or 1) if field == "times" else self._length(match[1])):
                        return
                    found[field], at = size, match.end()
                    break
        yield found, at

    def _length(self, text: str) -> float:
        if self.schema.dated:
            return seconds(text, "A history feature's length")
        return float(text) if re.fullmatch(r"\d+(\.\d+)?(e[+-]\d+)?", text) else 0

    def _columns(self, source: str | None) -> list[str]:
        return list(
            self.schema.event_types(source) if source else {self.schema.target.name: None} | self.schema.types
        )

    def _one_of(self, at: int, words: Iterable[str], form: str = "{}") -> Iterator[tuple[str, int]]:
        self.furthest = max(self.furthest, at)
        for word in words:
            if self.text.startswith(
                written := form.format(" ".join(word.split()) or word) if word != ": " else word, at
            ):
                yield word, at + len(written)
