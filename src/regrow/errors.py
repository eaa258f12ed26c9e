"""The errors that regrow raises on purpose."""

import difflib
from collections.abc import Iterable


class RegrowError(Exception):
    """Something the user can fix. The message names the cause and the fix."""


class DataError(RegrowError, ValueError):
    """A table, or a value in it, cannot be used."""

    in_full = ""
    """The message with the cells that it quoted, once those have been taken out for the record."""


class SpecError(RegrowError, ValueError):
    """A setting is wrong, in regrow.toml or in an argument."""


class TransientError(RegrowError):
    """A fault that may pass by itself, such as a database that is down. Flows retry it."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a leading space, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
