"""Categories and ids: as they were written, without what programs add when they save a table."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import null_where
from regrow.tables.names import fold
from regrow.tables.parse.missing import MACHINE_WORDS

_WHOLE = r"-?(?:0|[1-9]\d*)"
_SCIENTIFIC = r"-?\d(?:\.\d+)?[eE][+-]\d{1,3}"
_MOMENT = r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+)?"
# pandas saves 7 as 7.0 beside an empty cell, R saves 100000 as 1e+05, and a spreadsheet True as TRUE.
PROGRAM_SPELLING = rf"{_WHOLE}\.0+|{_SCIENTIFIC}|{_MOMENT}|(?i:true|false)"
_is_program_spelling = re.compile(PROGRAM_SPELLING, re.ASCII).fullmatch
_is_number = re.compile(rf"{_WHOLE}(?:\.\d+|,\d\d?|,\d{{4,}})|{_SCIENTIFIC}", re.ASCII).fullmatch
_is_moment = re.compile(_MOMENT, re.ASCII).fullmatch
# Every cell that `read_label` or `plain_spelling` might change, and some that it leaves alone.
_IRREGULAR = r"[^ -~]|^ | $|^-?\d+(?:[.,]\d|[eE][+-])|^\d{4}-\d\d-\d\d.|^(?i:true|false)$"


def trim(text: str) -> str:
    return text.strip().strip("\0\ufeff\u200b").strip()


def read_label(text: str, as_written: bool = False) -> str | None:
    """The label in a trimmed cell, or None if it is missing."""
    if not text.isascii():
        return unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    if as_written:
        return text or None
    if text in MACHINE_WORDS:
        return None
    return plain_spelling(text).lower() if _is_program_spelling(text) else text


def plain_spelling(label: str) -> str:
    """A number or a moment as regrow spells a typed one: "1.10", "1,1" and "1.1e+00" are "1.1"."""
    if _is_number(label):
        return spell_number(label.replace(",", "."))
    if moment := _is_moment(label):
        return " ".join(moment.groups()).removesuffix(" 00:00:00")
    return label


def spell_number(text: str) -> str:
    """Plain digits, with no exponent and no zeros at the end of a fraction."""
    number = Decimal(text)
    if not number.is_finite():
        return str(float(number))
    digits = format(number, "f") if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def spell_moment(moment: date) -> str:
    if isinstance(moment, datetime) and (moment.time() != time() or getattr(moment, "nanosecond", False)):
        return moment.isoformat(" ")
    return moment.isoformat()[:10]


@lru_cache(maxsize=64)
def missing_labels(spellings: tuple[str, ...]) -> frozenset[str]:
    """The user's own words for missing, as written and in their plain spelling."""
    return frozenset(spellings).union(plain_spelling(read_label(spelling) or "") for spelling in spellings)


def read_plain_labels(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Strings for the cells that are in their plain spelling already, and null for the others."""
    if pa.types.is_floating(cells.type):
        is_whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
        cells = null_where(pc.invert(is_whole), cells).cast(pa.int64())
    if not (pa.types.is_string(cells.type) or pa.types.is_integer(cells.type)):
        return pa.nulls(len(cells), pa.string())
    texts = cells.cast(pa.string())
    mostly_repeats = len(texts) > 4_000 and len(pc.unique(texts[:2_000])) < 1_000
    checked = pc.unique(texts) if mostly_repeats else texts
    words = pa.array([*MACHINE_WORDS, *missing_labels(missing)], pa.string())
    irregular = pc.or_(pc.match_substring_regex(checked, _IRREGULAR), pc.is_in(checked, words))
    if mostly_repeats and irregular.true_count:
        irregular = pc.is_in(texts, checked.filter(irregular))
    return null_where(irregular, texts)


def loose_spelling(label: str) -> str:
    """One form for "New_York" and "new york", for "007" and "7", and for "1.10", "1,1" and "1.1"."""
    return fold(plain_spelling(label))


class Spellings:
    """Known labels. A new spelling that fits several of them matches none, or the first if `first_in_doubt`."""

    def __init__(self, known: Sequence[str], *, first_in_doubt: bool = False) -> None:
        self._exact: dict[str, int] = {}
        for index, label in enumerate(known):
            self._exact.setdefault(label, index)  # A model that regrow 0.2.0 adopted may list a label twice.
        self._first_in_doubt = first_in_doubt

    @cached_property
    def loose(self) -> dict[str, int]:
        fitting: dict[str, list[int]] = {}
        for label, index in self._exact.items():
            fitting.setdefault(loose_spelling(label), []).append(index)
        return {form: found[0] for form, found in fitting.items() if len(found) == 1 or self._first_in_doubt}

    def find(self, label: str) -> int | None:
        """The index of the known label that this one matches."""
        if (index := self._exact.get(label)) is not None:
            return index
        plain = plain_spelling(label)
        return self._exact[plain] if plain in self._exact else self.loose.get(fold(plain))


def match_spellings(labels: pa.ChunkedArray, known: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text labels, where each that is not among `known` takes the spelling of the one that it matches."""
    distinct, known = pc.unique(labels).drop_null(), pc.unique(known).drop_null()
    unknown = distinct.filter(pc.invert(pc.is_in(distinct, known)))
    if not len(unknown):
        return labels
    spellings = Spellings(known.to_pylist())
    matches = known.take(pa.array(map(spellings.find, unknown.to_pylist()), pa.int64()))
    return pc.coalesce(matches.take(pc.index_in(labels, unknown)), labels)
