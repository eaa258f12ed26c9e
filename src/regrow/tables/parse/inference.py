"""The type of each column, and the read settings that a first file shows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from regrow.sampling import sample_rows
from regrow.tables.arrays import may_contain
from regrow.tables.kinds import STRING_TYPES, ColumnType
from regrow.tables.options import DEFAULT_OPTIONS, ReadOptions
from regrow.tables.parse.columns import Parsed, parse_column
from regrow.tables.parse.labels import PROGRAM_SPELLING, plain_spelling, read_label, trim
from regrow.tables.parse.missing import means_missing
from regrow.tables.parse.numbers import FALSE_WORDS, TRUE_WORDS, looks_like_number
from regrow.tables.parse.typed import declared, period_of
from regrow.tables.raw import RawTable
from regrow.tables.words.detection import holds_words

_SAMPLE = 500
_FEW = 20  # distinct values; more than this is a measurement or an id rather than a list of choices
_FREQUENT = 10  # A word that occurs this often among numbers is the file's word for "missing".


def infer_types(raw: RawTable, options: ReadOptions = DEFAULT_OPTIONS) -> dict[str, ColumnType]:
    """Types from whole columns. Strings that seldom repeat are "words", or "text" if they are ids. Never raises."""
    raw, options = raw.without(~raw.intact_rows()), _with_any_convention(options)
    return {name: _infer(raw, name, options) for name in raw.cells.column_names}


def infer_options(
    raw: RawTable, options: ReadOptions = DEFAULT_OPTIONS, types: Mapping[str, ColumnType] | None = None
) -> ReadOptions:
    """`options`, with what this file shows added, so that a later file with fewer clues reads the same."""
    types = types or infer_types(raw, options)
    raw, shown = raw.without(~raw.intact_rows()), raw.conventions
    texts = [field.name for field in raw.cells.schema if field.name in types and field.type == pa.string()]
    numbers = [name for name in texts if types[name] == "number"]
    found: dict[str, object] = {}
    has_commas = any(may_contain(part, ",") for name in numbers for part in raw.cells[name].chunks)
    decimal = shown.decimal or ("." if shown.separator == "," and not shown.decimal_marks else None)
    # A plain file gets no setting: it would turn a later 1,234 into 1234 where a question is due.
    if options.decimal is None and decimal and (has_commas or (shown.separator == ";" and shown.decimal)):
        found["decimal"] = decimal
        if decimal == shown.separator:
            found["separator"] = decimal
    if options.day_first is None and shown.date_order and "datetime" in map(types.get, shown.date_orders):
        found["day_first"] = shown.date_order == "day"
    zones = {
        field.type.tz for field in raw.cells.schema if "/" in (getattr(field.type, "tz", None) or "")
    } - {"Etc/UTC"}
    if options.time_zone is None and len(zones) == 1:
        found["time_zone"] = zones.pop()
    labels = [raw.cells[name] for name in texts if types[name] in STRING_TYPES]
    words = set()
    for name in numbers:
        parsed = parse_column(raw, name, "number", _with_any_convention(options))
        for word in _frequent_words(_unreadable(raw, name, parsed)):
            # The setting covers every column, so a word that is also a common label stays.
            if not any((pc.mean(pc.equal(column, word)).as_py() or 0) > 0.1 for column in labels):
                words.add(word)
    measured = [raw.cells[name] for name in texts if types[name] not in STRING_TYPES]
    if _na_is_missing(measured, labels):
        words.add("NA")
    missing = tuple(dict.fromkeys([*options.missing, *sorted(words)]))
    options = structs.replace(options, missing=missing, **found)
    return keeping_apart(raw, options, [name for name in texts if types[name] == "category"])


def keeping_apart(raw: RawTable, options: ReadOptions, names: Iterable[str]) -> ReadOptions:
    """`options`, with each of these columns under `as_written` if two of its labels read alike, as 1 and 1.0 do."""
    lookalikes = [name for name in names if _has_lookalikes(raw.cells[name])]
    return structs.replace(options, as_written=tuple(dict.fromkeys([*options.as_written, *lookalikes])))


def _has_lookalikes(cells: pa.ChunkedArray) -> bool:
    if cells.type != pa.string():
        return False
    repeats = len(pc.unique(_sample(cells))) < _SAMPLE / 2
    texts = pc.utf8_trim_whitespace(pc.unique(cells) if repeats else cells)
    written = pc.unique(
        texts.filter(pc.match_substring_regex(texts, f"^(?:{PROGRAM_SPELLING})$"))
    ).to_pylist()
    labels = set(map(read_label, written))
    others = pa.array(labels.difference(written), pa.string())
    return len(labels) < len(written) or bool(pc.any(pc.is_in(texts, others)).as_py())


def _with_any_convention(options: ReadOptions) -> ReadOptions:
    """1,234 is a number and 01/02/2024 is a date whichever way they are read."""
    return structs.replace(options, decimal=options.decimal or ".", day_first=bool(options.day_first))


def _infer(raw: RawTable, name: str, options: ReadOptions) -> ColumnType:
    column = raw.cells[name]
    given = column.type
    if column.null_count == len(column):
        return "text"
    if pa.types.is_boolean(given):
        return "boolean"
    if declared(raw.cells.field(name)) == "category":
        return "category"
    if pa.types.is_temporal(given) or period_of(raw.cells.field(name)):
        return "datetime"
    present = column.drop_null()
    sample = _sample(present)
    raw_sample = replace(raw, cells=pa.table({name: sample}))
    if given == pa.string() and _is_boolean(sample, options) and _is_boolean(present, options):
        return "boolean"
    kinds: tuple[ColumnType, ...] = ("number", "datetime")
    for kind in kinds:
        if len(parse_column(raw_sample, name, kind, options).bad) > len(sample) * 0.8:
            continue
        parsed = parse_column(raw, name, kind, options)
        if parsed.values.null_count == len(column) and not len(parsed.bad):
            continue
        if kind == "number" and (_is_code(present, parsed.values) or _is_version(sample, present)):
            break
        is_numeral = kind == "datetime" and any(map(looks_like_number, map(str, sample.to_pylist())))
        if not is_numeral and _mostly_readable(parsed, _unreadable(raw, name, parsed)):
            return kind
    labels = parse_column(raw, name, "category", options).values
    distinct = pc.count_distinct(labels).as_py()
    if 0 < distinct <= max(_FEW, (len(labels) - labels.null_count) / 2):
        return "category"
    return "words" if holds_words(name, labels) else "text"


def _sample(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells from all along a column. Taken piece by piece, as `take` would first join the pieces."""
    rows = sample_rows(len(cells), _SAMPLE)
    starts = np.cumsum([0, *map(len, cells.chunks)])
    of_pieces = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    taken = zip(cells.chunks, of_pieces, starts, strict=False)
    return pa.chunked_array([piece.take(own - start) for piece, own, start in taken if len(own)], cells.type)


def _is_boolean(texts: pa.ChunkedArray, options: ReadOptions) -> bool:
    distinct = pc.unique(texts)
    if len(distinct) > _FEW:
        return False
    written = {text.strip() for text in distinct.to_pylist()}.difference(options.missing)
    # Beside yes and no, "unknown" or "none" is a third answer.
    words = {text.casefold() for text in written if not means_missing(text) or text.isalpha()}
    words -= {"na", "nan", "null"}
    if not words or not words <= TRUE_WORDS | FALSE_WORDS:
        return False
    # F alone is more likely a sex, and N a direction.
    return min(map(len, words)) > 1 or {word[0] for word in words} in ({"y", "n"}, {"t", "f"})


def _is_code(cells: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    """Whether digits would lose something as numbers: their leading zeros, or their last digits."""
    low, high = (end.as_py() or 0 for end in pc.min_max(numbers).values())
    if max(-low, high) >= 2**53 and not pa.types.is_floating(cells.type):
        return pc.all(pc.match_substring_regex(cells.cast(pa.string()), r"^\s*-?\d+\s*$|^\D*$")).as_py()
    if cells.type != pa.string() or low < 0 or any(may_contain(part, ".,") for part in cells.chunks):
        return False
    # Two digits are a padded day or month.
    padded = cells.filter(pc.starts_with(cells, "0"))
    if not pc.any(pc.match_substring_regex(padded, r"^0\d{2,}$"), min_count=0).as_py():
        return False
    values = pc.unique(numbers).drop_null().to_numpy()
    is_clock = 100 <= high <= 2400 and len(values) > _FEW and (values % 100 < 60).all()
    return not is_clock


def _is_version(sample: pa.ChunkedArray, cells: pa.ChunkedArray) -> bool:
    """Whether a short list of choices has two, such as 1.1 and 1.10, that would be one as numbers."""
    if cells.type != pa.string() or any(len(pc.unique(some)) > _FEW for some in (sample, cells)):
        return False
    labels = {read_label(trim(text)) or "" for text in pc.unique(cells).to_pylist() if "," not in text}
    return len(set(map(plain_spelling, labels))) < len(labels)


def _unreadable(raw: RawTable, name: str, parsed: Parsed) -> Counter[str]:
    if not len(parsed.bad):
        return Counter()
    return Counter(str(cell).strip() for cell in raw.cells[name].take(parsed.bad).to_pylist())


def _frequent_words(unreadable: Counter[str]) -> list[str]:
    words = [
        word for word, count in unreadable.items() if count >= _FREQUENT and not any(map(str.isdigit, word))
    ]
    return words if len(words) <= 2 else []


def _mostly_readable(parsed: Parsed, unreadable: Counter[str]) -> bool:
    good = len(parsed.values) - parsed.values.null_count
    bad = unreadable.total()
    if bad <= max(good / 100, 1 if good >= 3 else 0):
        return good > 0
    # Beside a few distinct numbers, "3+" or "more" is one more choice. Many different bad cells mean ids.
    if len(unreadable) > _FEW or pc.count_distinct(parsed.values).as_py() <= _FEW:
        return False
    return bad - sum(unreadable[word] for word in _frequent_words(unreadable)) <= good / 20


def _na_is_missing(measured: list[pa.ChunkedArray], labels: list[pa.ChunkedArray]) -> bool:
    """Whether NA occurs among numbers, booleans or dates, and no column has it among short codes such as US."""
    if not any(map(_holds_na, measured)):
        return False
    for column in filter(_holds_na, labels):
        codes = pc.match_substring_regex(pc.unique(column).drop_null(), r"^[A-Z]{2,5}$")
        if codes.true_count > max(1, len(codes) / 4):
            return False
    return True


def _holds_na(column: pa.ChunkedArray) -> bool:
    return any(may_contain(part, "N") for part in column.chunks) and pc.any(pc.equal(column, "NA")).as_py()
