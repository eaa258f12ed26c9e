"""Telling instants apart, for a row's identity, its order and its as-of joins.

A parsed time is what a clock shows, to the microsecond, since that is what a model learns from. Its remainder is
what that leaves out, and is 0 for most times:

- for a date, the nanoseconds;
- in the second pass of the hour that repeats in autumn, the nanoseconds since that hour's end, so less than 0;
- for a whole number beyond 2^53, what rounding took from it.
"""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import by_slices, in_one_piece, may_contain, widen
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.dates import TIMESTAMP
from regrow.tables.raw import RawTable

REMAINDER = "\x1fremainder"
"""The column in which parsed rows may carry their time's remainder. No user's column can have this name."""

_QUARTER_HOUR = 900_000_000  # in microseconds; clocks change on one
# The digits past the microsecond: in a time of day, or in a Unix time that has more digits than a float.
_IN_CLOCK = r"[:.]\d\d[.,]\d{6}(?P<nanos>\d{1,3})"
_IN_UNIX_TIME = r"^\s*(?:1\d{15}|[3-9]\d{14})(?P<nanos>\d{1,3})"
_LONG_NUMERAL = r"^\s*(?:\d\.?){18}"


def remainders(raw: RawTable, name: str, parsed: pa.ChunkedArray, options: ReadOptions) -> np.ndarray:
    """The remainders of the column that was parsed from `name`. They are 0 if the table lacks it."""
    if parsed.null_count == len(parsed):
        return np.zeros(len(parsed), np.int64)
    name = match_columns([name], raw.cells.column_names)[name]
    cells = raw.cells[name]
    if not pa.types.is_timestamp(parsed.type):
        return _rounded_off(cells, parsed.to_numpy())
    found = np.concatenate(by_slices(lambda rows: _nanoseconds(in_one_piece(cells[rows])), len(cells)))
    if options.time_zone:
        rows = _second_pass(raw, name, parsed, options)
        found[rows] -= 1000 * _until_repeat_ends(_micros(parsed.take(rows)), options.time_zone)
    return found


def with_remainder(table: pa.Table, raw: RawTable, time: str, options: ReadOptions) -> pa.Table:
    """Parsed rows, carrying the remainder of their column `time`."""
    return table.append_column(REMAINDER, pa.array(remainders(raw, time, table[time], options)))


def remainder_in(table: pa.Table) -> np.ndarray:
    return table[REMAINDER].to_numpy() if REMAINDER in table.column_names else np.zeros(len(table), np.int64)


def as_seconds(times: pa.ChunkedArray, remainder: np.ndarray | None = None) -> pa.ChunkedArray:
    """A parsed time column as float64: its own numbers, or seconds since 1970 on its clock.

    That clock stands still while an hour repeats, so a later row never has a smaller value.
    """
    if not pa.types.is_timestamp(times.type):
        return widen(times)
    micros = times.cast(pa.int64())
    if remainder is not None and remainder.any():
        micros = pc.subtract(micros, remainder // 1000)
    return pc.divide(micros.cast(pa.float64(), safe=False), 1e6)


def as_utc(times: pa.ChunkedArray, remainder: np.ndarray, zone: str, skipped: str) -> pa.ChunkedArray:
    """Clock times as UTC. One that the clock skipped is put "earliest" or "latest": before or after the jump."""
    first, second = _both_passes(times, zone, skipped)
    return pc.if_else(remainder < 0, second, first)


def _nanoseconds(cells: pa.Array) -> np.ndarray:
    if getattr(cells.type, "unit", None) == "ns":
        return cells.cast(pa.int64()).fill_null(0).to_numpy() % 1000
    found = np.zeros(len(cells), np.int64)
    is_beyond_floats = pa.types.is_integer(cells.type) and (pc.max(cells).as_py() or 0) >= 2**53
    if is_beyond_floats or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    if cells.type != pa.string() or (pc.max(pc.binary_length(cells)).as_py() or 0) < 18:
        return found
    if not may_contain(cells, ":") or may_contain(cells, ".,"):
        numerals = pc.if_else(pc.match_substring_regex(cells, _LONG_NUMERAL), cells, None)
        for texts, pattern in ((cells, _IN_CLOCK), (pc.replace_substring(numerals, ".", ""), _IN_UNIX_TIME)):
            digits = pc.struct_field(pc.extract_regex(texts, pattern), "nanos")
            found += pc.ascii_rpad(digits, 3, "0").cast(pa.int64()).fill_null(0).to_numpy()
    return found


def _rounded_off(cells: pa.ChunkedArray, numbers: np.ndarray) -> np.ndarray:
    found = np.zeros(len(cells), np.int64)
    rows = np.flatnonzero((np.abs(numbers) >= 2**53) & (np.abs(numbers) < 2**64))
    if len(rows) and not pa.types.is_floating(cells.type):
        written = pc.utf8_trim_whitespace(cells.take(rows).cast(pa.string())).to_pylist()
        found[rows] = [
            int(text) - int(number) if text.removeprefix("-").isdecimal() else 0
            for text, number in zip(written, numbers[rows].tolist(), strict=True)
        ]
    return found


def _second_pass(raw: RawTable, name: str, clock: pa.ChunkedArray, options: ReadOptions) -> np.ndarray:
    """The rows whose offset puts them in an hour's second pass. A time with no offset is in the first."""
    assert options.time_zone
    first, second = map(_micros, _both_passes(clock, options.time_zone))
    rows = np.flatnonzero(first != second)
    if not len(rows):
        return rows
    some = replace(raw, cells=raw.cells.select([name]).take(rows))
    # Only a time with an offset reads differently in two zones.
    utc, elsewhere = (
        _micros(parse_column(some, name, "datetime", msgspec.structs.replace(options, time_zone=zone)).values)
        for zone in ("UTC", "Etc/GMT-1")
    )
    return rows[(utc != elsewhere) & (utc == second[rows])]


def _until_repeat_ends(micros: np.ndarray, zone: str) -> np.ndarray:
    ends = micros - micros % _QUARTER_HOUR + _QUARTER_HOUR
    while (repeated := np.not_equal(*_both_passes(pa.array(ends, TIMESTAMP), zone))).any():
        ends[repeated] += _QUARTER_HOUR
    return ends - micros


def _both_passes(clock: pa.ChunkedArray, zone: str, skipped: str = "latest") -> list[pa.ChunkedArray]:
    """The two UTC times at which the zone's clock shows each time. They differ only in a repeated hour."""
    return [
        pc.assume_timezone(clock, zone, ambiguous=which, nonexistent=skipped).cast(clock.type)
        for which in ("earliest", "latest")
    ]


def _micros(times: pa.ChunkedArray | pa.Array) -> np.ndarray:
    return times.cast(pa.int64()).fill_null(0).to_numpy()
