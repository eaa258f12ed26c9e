"""One spelling for each category or id, whichever program wrote it."""

import re
import unicodedata
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.missing import MACHINE_WORDS

_WHOLE = r"-?(?:0|[1-9]\d*)"
_SCIENTIFIC = r"-?\d(?:\.\d+)?[eE][+-]\d{1,3}"
# Ids keep their fractions: 1.10 and 1.1 can be two keys. Categories must survive a trip through floats.
_ID_NUMBER = re.compile(rf"{_WHOLE}\.0+|{_SCIENTIFIC}", re.ASCII).fullmatch
_CATEGORY_NUMBER = re.compile(rf"{_WHOLE}(?:\.\d+|,\d\d?|,\d{{4,}})|{_SCIENTIFIC}", re.ASCII).fullmatch
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+)?", re.ASCII).fullmatch
# Every cell that `read_label` might change, and some that it leaves alone.
_IRREGULAR = r"[^ -~]|^ | $|^-?\d+(?:[.,]\d|[eE][+-])|^\d{4}-\d\d-\d\d.|^(?i:true|false)$"


def trim(text: str) -> str:
    return text.strip().strip("\0\ufeff\u200b").strip()


def read_label(text: str, is_id: bool) -> str | None:
    """The usual spelling of a trimmed cell, or None if it is missing."""
    if text in MACHINE_WORDS:
        return None
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    if text[0] not in "-0123456789":
        return text.lower() if text.lower() in ("true", "false") else text
    if (_ID_NUMBER if is_id else _CATEGORY_NUMBER)(text):
        return spell_number(text.replace(",", "."))
    if moment := _MOMENT(text):
        return " ".join(moment.groups()).removesuffix(" 00:00:00")
    return text


def spell_number(text: str) -> str:
    """Plain digits, with no exponent and no zeros at the end of a fraction."""
    number = Decimal(text)
    if not number.is_finite():
        return str(float(number))
    digits = format(number, "f") if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def spell_moment(moment: date) -> str:
    if isinstance(moment, datetime) and moment.time() != time():
        return moment.isoformat(" ")
    return moment.isoformat()[:10]


def irregular(texts: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """A mask of the cells that are not sure to be in their usual spelling already."""
    words = pa.array([*MACHINE_WORDS, *missing], pa.string())
    return pc.or_(pc.match_substring_regex(texts, _IRREGULAR), pc.is_in(texts, words))
