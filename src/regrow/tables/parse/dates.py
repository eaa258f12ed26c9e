"""Dates and times as people write them.

`read_date` defines what a cell means; `read_plain_dates` gets the same for common cells, in bulk.
"""

import re
import unicodedata
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import try_cast
from regrow.tables.options import Conventions, ReadOptions, style_of

TIMESTAMP = pa.timestamp("us")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_CLOCK = (
    r"(?:(?:t|,? +|_)(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<part>\d+))?)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(form, re.ASCII).fullmatch
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?|[a-z]{3})[-/.月](?P<day>\d\d?)日?" + _CLOCK,
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark){_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}{_CLOCK}",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)/\d{4}-\d\d-\d\d",
    )
]
# A period, such as a week in the last form above or a quarter, stands for its start.
_QUARTER = re.compile(r"((?:19|20)\d\d)[- ]?q([1-4])", re.ASCII).fullmatch
_NUMERAL = re.compile(r"\d+(?:\.\d+)?", re.ASCII).fullmatch
_COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_DAYS = (10_000, 80_000)  # 1927 to 2119, as spreadsheets count
_EPOCH_SECONDS = (300_000_000, 1_990_000_000)  # 1979 to 2033; above that lies yyyymmddhh

# Whole cells, for Arrow: the year comes last, and the day can be first or second.
_MONTH_NUMBER, _DAY_NUMBER = r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR_LAST = r"[-/.](?:\d{4}|\d\d)(?:[\s,T_].*)?$"
WRITTEN_WITH = {
    "day": rf"^\s*{_DAY_NUMBER}[-/.]{_MONTH_NUMBER}{_YEAR_LAST}",
    "month": rf"^\s*{_MONTH_NUMBER}[-/.]{_DAY_NUMBER}{_YEAR_LAST}",
}
_AMBIGUOUS = (
    "could start with the day or with the month, and nothing in the file shows which. "
    "Set day_first = true or day_first = false"
)


class Order(NamedTuple):
    """What decides whether a column's dates start with the day or the month."""

    shown: str | None = None  # by the column's own cells
    assumed: str | None = None  # for 01/02/2024


def order_for(name: str, conventions: Conventions, options: ReadOptions) -> Order:
    shown = conventions.date_orders.get(name)
    stated = {True: "day", False: "month", None: None}[options.day_first]
    return Order(shown, shown or conventions.date_order or stated)


def looks_like_date(text: str) -> bool:
    try:
        return not _NUMERAL(text) and bool(read_date(text, Order(assumed="day"), None))
    except ValueError:
        return False


def read_date(text: str, order: Order, zone: str | None) -> datetime:
    """The moment in a trimmed cell. ValueError if it holds none; DataError if it could be two."""
    if _NUMERAL(text):
        return date_from_number(Decimal(text), zone)
    lowered = unicodedata.normalize("NFKC", text).lower()
    if quarter := _QUARTER(lowered):
        return datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    match = next(filter(None, (form(lowered) for form in _FORMS)), None)
    if match is None:
        return wall_clock(datetime.fromisoformat(text), zone)
    parts = match.groupdict("")
    if "first" in parts:
        day, month = _day_and_month(text, int(parts["first"]), int(parts["next"]), parts["mark"], order)
    else:
        day, month = int(parts.get("day", 1)), _MONTHS.get(parts["month"]) or int(parts["month"])
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if not parts.get("hour"):
        return datetime(year, month, day)
    hour, minute, second = (int(parts[unit] or 0) for unit in ("hour", "minute", "second"))
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    microsecond = int(parts["part"][:6].ljust(6, "0"))
    iso_zone = parts["zone"] and (parts["zone"].lstrip("utcgmz") or "Z")
    offset = time.fromisoformat(f"00:00{iso_zone}").tzinfo
    return wall_clock(datetime(year, month, day, hour, minute, second, microsecond, offset), zone)


def _day_and_month(text: str, first: int, second: int, mark: str, order: Order) -> tuple[int, int]:
    if first == second or not (first and second):
        return first, second
    fitting = ["day"] if first > 12 else ["month"] if second > 12 else ["day", "month"]
    assumed = order.assumed or ("day" if mark == "." else None)  # Nobody writes month.day.year.
    leading = style_of(text, fitting, order.shown, assumed, _AMBIGUOUS)
    return (first, second) if leading == "day" else (second, first)


def date_from_number(given: float | Decimal, zone: str | None) -> datetime:
    """A spreadsheet's serial day, Unix time, or digits such as yyyymmdd. Their ranges do not overlap."""
    exact = Decimal(str(given))
    number = float(exact)
    if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
        return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):
        if _EPOCH_SECONDS[0] <= number / per_second < _EPOCH_SECONDS[1]:
            # Digits beyond a float's are nanoseconds, which are cut as they are from any other time.
            is_long = len(exact.as_tuple().digits) > 17
            micros = int(exact * 10**6 / per_second) if is_long else round(number * (1e6 / per_second))
            return wall_clock(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=micros), zone)
    digits = f"{number:.0f}"
    if number % 1 or len(digits) not in _COMPACT or not "1800" <= digits[:4] < "2200":
        raise ValueError(number)
    moment = datetime.strptime(digits, _COMPACT[len(digits)])
    if moment.strftime(_COMPACT[len(digits)]) != digits:  # strptime also takes fields of one digit.
        raise ValueError(number)
    return moment


def wall_clock(moment: datetime, zone: str | None) -> datetime:
    """What a clock in `zone` (by default UTC) shows. A time with no offset is taken to be that already."""
    if moment.tzinfo is None:
        return moment
    try:
        return moment.astimezone(ZoneInfo(zone) if zone else UTC).replace(tzinfo=None, fold=0)
    except OverflowError:
        raise ValueError(moment) from None


def wall_clocks(moments: pa.Array, zone: str | None) -> pa.Array:
    """`wall_clock` for an array of dates or timestamps."""
    has_zone = getattr(moments.type, "tz", None) is not None
    unit = getattr(moments.type, "unit", None)
    if unit == "ns":
        moments = pc.floor_temporal(moments.cast(pa.timestamp("ns")), unit="microsecond")
    elif unit in ("s", "ms"):  # Clip a time that is far out of range, or it would overflow to a valid one.
        furthest = 10**12 if unit == "s" else 10**15
        ticks = pc.min_element_wise(moments.cast(pa.int64()), furthest, skip_nulls=False)
        moments = pc.max_element_wise(ticks, -furthest, skip_nulls=False).cast(moments.type)
    moments = moments.cast(TIMESTAMP, safe=False)
    if has_zone and zone:
        return pc.local_timestamp(moments.cast(pa.timestamp("us", zone)))
    return moments


def read_plain_dates(cells: pa.Array, order: Order, zone: str | None) -> pa.Array:
    """Timestamps if Arrow's kernels can read every cell; else nulls, for `read_date` to fill."""
    moments = None
    if pa.types.is_temporal(cells.type):
        moments = cells
    elif pa.types.is_integer(cells.type):
        moments = _from_unix_time(cells)
    elif pa.types.is_string(cells.type):
        moments = _from_texts(cells, order)
    return pa.nulls(len(cells), TIMESTAMP) if moments is None else wall_clocks(moments, zone)


def _from_unix_time(numbers: pa.Array) -> pa.Array | None:
    low, high = (end.as_py() or 0 for end in pc.min_max(numbers).values())
    for unit, per_second in (("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)):
        if _EPOCH_SECONDS[0] * per_second <= low and high < _EPOCH_SECONDS[1] * per_second:
            return numbers.cast(pa.int64()).cast(pa.timestamp(unit, "UTC"))
    return None


def _from_texts(texts: pa.Array, order: Order) -> pa.Array | None:
    for spelling in (TIMESTAMP, pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        if (moments := try_cast(texts, spelling)) is not None:
            return moments
    if len(pc.unique(texts[:2_000])) < 500:  # A few distinct dates are faster in Python.
        return None
    if order.shown in ("day", "month"):
        as_iso = r"\3-\2-\1" if order.shown == "day" else r"\3-\1-\2"
        return try_cast(
            pc.replace_substring_regex(texts, r"^(\d\d)[-/.](\d\d)[-/.](\d{4})", as_iso), TIMESTAMP
        )
    is_digits = pc.all(pc.ascii_is_decimal(texts)).as_py()
    numbers = try_cast(texts, pa.int64()) if is_digits else None
    return None if numbers is None else _from_unix_time(numbers)
