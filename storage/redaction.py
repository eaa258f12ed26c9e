"""Keeping cells out of messages that outlast a command: alerts, a version's notes and Prefect's history.

`regrow data forget` could not tell whose cell such a message quotes, nor reach every copy of it. So only the
terminal, and the caller of the Python API, get a message in full.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from regrow.errors import DataError
from regrow.storage.project import Project

HIDDEN = "…"

# Messages give a text cell as its repr, which may be cut short, and any other after "'column' is" or "found".
_CELL = re.compile(
    r"""
      (?<!\w) b? (?P<mark> ' | "(?=[^"]*') ) (?P<text> (?: \\.?+ | [^\\] )*? ) (?: (?P=mark) (?!\w) | $ )
    | (?: (?<=['"]\ is\ ) | (?<=found\ ) ) -?\d (?: [\w.,:+-]* \ (?=\d) )? [\w.,:+-]* (?<![.,:])
    """,
    re.VERBOSE | re.DOTALL,
)


def redacted(project: Project, message: str) -> str:
    """The message with … for each cell. Text that is also in regrow.toml, such as a column's name, stays."""
    spec = ""
    with suppress(OSError):
        spec = project.spec_path.read_text(errors="replace")

    def shown(found: re.Match[str]) -> str:
        text = found["text"]
        is_public = text is not None and (text in spec or text.startswith(str(project.folder)))
        return found[0] if is_public else HIDDEN

    return _CELL.sub(shown, message)


@contextmanager
def withholding_cells(project: Project) -> Iterator[None]:
    """Around work whose errors are recorded. An outer `showing_cells` restores the full message."""
    try:
        yield
    except DataError as error:
        error.in_full = error.in_full or str(error)
        error.args = (redacted(project, str(error)),)
        raise error from None


@contextmanager
def showing_cells() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        error.args = (error.in_full or str(error),)
        raise
