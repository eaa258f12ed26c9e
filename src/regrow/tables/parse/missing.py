"""Spellings of a missing value."""

from contextlib import suppress
from functools import lru_cache

# Missing in every column, in exactly this case: programs write them, and "Nan" or "Null" can be a name.
MACHINE_WORDS = frozenset(
    {"", "NaN", "nan", "NULL", "null", "N/A", "n/a", "#N/A", "<NA>", "NaT", "\\N", "(null)"}
)
# Missing in a column of numbers, booleans or dates. In a category they can be values: NA is Namibia.
MISSING_WORDS = frozenset(word.casefold() for word in MACHINE_WORDS) | {
    *("na", "n.a.", "n.a", "n/d", "none", "nil", "missing", "unknown", "undefined", "(blank)"),
    *("?", "-", "--", "---", "–", "—", ".", "..", "...", "0000-00-00", "0000-00-00 00:00:00"),
    *("-nan", "+nan", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}


def means_missing(text: str) -> bool:
    """Whether trimmed text stands for no value in a column of numbers, booleans or dates."""
    return text.casefold() in MISSING_WORDS


@lru_cache(maxsize=64)
def missing_numbers(spellings: tuple[str, ...]) -> frozenset[float]:
    """The user's own spellings that are numbers, so that "-200" also covers -200.0."""
    numbers = set()
    for spelling in spellings:
        with suppress(ValueError):
            numbers.add(float(spelling))
    return frozenset(numbers)
