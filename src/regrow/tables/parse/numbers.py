"""Numbers and booleans as people write them.

`read_number` defines what a cell means; `read_plain_numbers` gets the same for common cells, in bulk.
"""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import may_contain, null_where, try_cast
from regrow.tables.options import Conventions, ReadOptions, style_of

TRUE_WORDS = frozenset({"true", "yes", "y", "t", "wahr", "vrai", "verdadero"})
FALSE_WORDS = frozenset({"false", "no", "n", "f", "falsch", "faux", "falso"})
NUMBER_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}

_CURRENCIES = "$€£¥₹₩₽"
_SPACES = " \u00a0\u202f'’"  # and the Swiss apostrophe
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_AFFIX = f"[\\s\u00a0\u202f{_CURRENCIES}%()+−-]*"


def _digits(decimal: str, *group_marks: str) -> str:
    groupings = [rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+" for marks in group_marks]
    if "," in group_marks:
        groupings.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # India's lakhs and crores
    fraction = rf"(?:[{decimal}]\d*)?"
    return rf"(?:(?:\d+{fraction}|[{decimal}]\d+){_EXPONENT}|(?:{'|'.join(groupings)}){fraction})"


# Patterns for whole cells, in the syntax that Python and Arrow share.
WRITTEN_WITH = {
    ".": f"^{_AFFIX}{_digits('.', ',', _SPACES)}{_AFFIX}$",
    ",": f"^{_AFFIX}{_digits(',', '.', _SPACES)}{_AFFIX}$",
}
_FITS = {mark: re.compile(pattern, re.ASCII).match for mark, pattern in WRITTEN_WITH.items()}
_PARTS = re.compile(r"(\(?)([+-]?)([\d.,].*?)(-?)(%?)(\)?)", re.ASCII).fullmatch
_DECORATION = dict.fromkeys(map(ord, _CURRENCIES + _SPACES))
# A time of day, or a span of time as Python and pandas write it.
_CLOCK = re.compile(
    r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):([0-5]\d):([0-5]\d)(?:\.(\d+))?", re.ASCII
).fullmatch
_PLAIN_CLOCK = r"^(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?$"
_PLAIN = rf"^[+-]?(?:\d+\.?\d*|\.\d+){_EXPONENT}$"
_AMBIGUOUS = (
    "could have a decimal mark or a thousands mark, and nothing in the file shows which. "
    'Set decimal = "." or decimal = ","'
)


class Marks(NamedTuple):
    """What decides a column's decimal mark."""

    shown: str | None = None  # by the column's own cells
    for_point: str | None = "."  # the decimal mark to assume in 1.234
    for_comma: str | None = None  # and in 1,234


def marks_for(name: str, conventions: Conventions, options: ReadOptions) -> Marks:
    shown = conventions.decimal_marks.get(name)
    if known := shown or conventions.decimal:
        return Marks(shown, known, known)
    if conventions.separator == ",":
        # A comma-separated file has decimal points, unless the settings name the comma for both.
        described = options.decimal if options.separator == "," else None
        return Marks(None, described or ".", options.decimal or ".")
    usual = None if conventions.separator == ";" else "."
    return Marks(None, options.decimal or usual, options.decimal)


def looks_like_number(text: str) -> bool:
    return bool(_FITS["."](text) or _FITS[","](text))


def read_number(text: str, marks: Marks) -> float:
    """The value of a trimmed cell. ValueError if it is not a number; DataError if it could be two."""
    if not text.isascii():
        if any(character.isdigit() and not character.isdecimal() for character in text):
            raise ValueError(text)  # Normalising would turn 10² into 102.
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if clock := _CLOCK(text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups()[:4])
        return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds + Decimal(f"0.{clock[5] or 0}"))
    fitting = [mark for mark, fits in _FITS.items() if fits(text)]
    if not fitting and text.lower() in NUMBER_WORDS:
        return NUMBER_WORDS[text.lower()]
    parts = _PARTS(text.translate(_DECORATION))
    if not fitting or not parts:
        raise ValueError(text)
    opening, sign, digits, minus, percent, closing = parts.groups()
    if bool(opening) != bool(closing) or len(opening + sign + minus) > 1:
        raise ValueError(text)
    if "," in digits or "." in digits:
        assumed = marks.for_comma if "," in text else marks.for_point
        mark = style_of(text, fitting, marks.shown, assumed, _AMBIGUOUS)
        digits = digits.replace("," if mark == "." else ".", "").replace(",", ".")
    # An exponent, where dividing by 100 would round twice.
    value = float(digits + "e-2" if percent else digits)
    return -value if opening or minus or sign == "-" else value


def read_boolean(text: str) -> float:
    word = text.casefold()
    if word in TRUE_WORDS or word in FALSE_WORDS:
        return float(word in TRUE_WORDS)
    value = read_number(text, Marks(for_comma="."))
    if value not in (0, 1):
        raise ValueError(text)
    return value


def read_plain_numbers(texts: pa.Array, marks: Marks) -> pa.Array:
    """Float64 for the cells that Arrow's kernels can read, and null for those that need `read_number`."""
    points = marks.for_point == "."
    if points or not may_contain(texts, "."):
        plain = pc.replace_substring(texts, ",", ".") if marks.shown == "," else texts
        if (values := try_cast(plain, pa.float64())) is not None:
            return values
    texts = pc.ascii_trim_whitespace(texts)
    clocks = pc.match_substring_regex(texts, _PLAIN_CLOCK) if may_contain(texts, ":") else None
    if clocks is not None and clocks.true_count > len(texts) / 2:
        on_first_day = pc.binary_join_element_wise("1970-01-01", null_where(pc.invert(clocks), texts), " ")
        return pc.divide(on_first_day.cast(pa.timestamp("us")).cast(pa.int64()).cast(pa.float64()), 1e6)
    if marks.shown in (".", ","):
        group = "," if marks.shown == "." else "."
        fits = pc.match_substring_regex(texts, f"^[+-]?{_digits(marks.shown, group)}$")
        texts = pc.replace_substring(texts, group, "") if may_contain(texts, group) else texts
        texts = pc.replace_substring(texts, ",", ".") if marks.shown == "," else texts
    else:
        fits = pc.match_substring_regex(texts, _PLAIN if points else r"^[+-]?\d+$")
    return null_where(pc.invert(fits), texts).cast(pa.float64())
