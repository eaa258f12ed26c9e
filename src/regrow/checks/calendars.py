"""Columns that say when a row happened. Later rows always differ in them, so that is not drift."""

import re

from regrow.checks.profile import ColumnProfile

_UNITS = {
    *("year", "yr", "quarter", "qtr", "season", "month", "mnth", "mon", "mo", "week", "wk", "weekofyear"),
    *("day", "weekday", "dayofweek", "dayofmonth", "dayofyear", "dow", "doy", "weekend", "workday"),
    *("workingday", "holiday", "hour", "hr", "date", "period"),
}
_FILLERS = {"name", "number", "num", "no", "sin", "cos"}
_RATES = {"per", "last", "this", "next", "prev", "previous", "past", "first"}
_DAYS_IN_A_YEAR = 366


def follows_the_calendar(name: str, column: ColumnProfile) -> bool:
    """By its name, such as `order_month` but not `calls_per_month`, and by having few values."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    words = [word for word in words if word not in _FILLERS]
    named = bool(words) and words[-1] in _UNITS and not _RATES.intersection(words)
    return named and (column.distinct <= _DAYS_IN_A_YEAR or words[-1] == "date")
