"""The errors that regrow raises on purpose."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

_NOTHING_LOST = "run the command again; nothing that was stored is lost."
_OS_FIXES = {
    **dict.fromkeys(DISK_FULL, f"Free some space and {_NOTHING_LOST}"),
    errno.EFBIG: f"Raise the limit on file size and {_NOTHING_LOST}",
    errno.EIO: "Check the disk. If the file is damaged, restore it from a backup.",
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "Check its permissions."),
    **dict.fromkeys([errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG], "Check the path."),
}


class RegrowError(Exception):
    """Something the user can fix. The message names the cause and the fix."""


class DataError(RegrowError, ValueError):
    """A table, or a value in it, cannot be used."""

    in_full = ""
    """The original message, if the cells that it quotes were removed before it was logged."""


class SpecError(RegrowError, ValueError):
    """A setting is wrong, in regrow.toml or in an argument."""


class UnknownGapError(SpecError):
    """The labels may overlap in time, and neither label_delay nor horizon is set. A terminal can ask."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".rstrip())
        self.cause = cause


class TransientError(RegrowError):
    """An error that may go away by itself, such as a database that is down. Flows retry it."""


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turns an OSError that the user can fix, such as a full disk, into a RegrowError."""
    try:
        yield
    except OSError as error:
        if error.errno not in _OS_FIXES:
            raise
        raise RegrowError(
            f"{error.filename or 'Reading or writing a file failed'}: {error.strerror}. {_OS_FIXES[error.errno]}"
        ) from error


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a leading space, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
