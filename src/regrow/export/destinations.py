"""Where an export may go. It appears whole or not at all, and replaces only a file or an earlier export."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from regrow.errors import SpecError
from regrow.system.files import remove, replacing

CONTENTS = ".regrow-export"
"""Lists an exported folder's files, so that the next export can tell them from the user's."""


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    if path.exists() and not path.is_file():
        raise SpecError(
            f"{path} is a folder or a device, and this format is one file. Give -o a file's name."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as aside:
        yield aside


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a path at which to make the folder."""
    _require_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A rename cannot replace a folder that holds files, so the earlier export steps aside first.
    earlier = path.with_name(f".earlier-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        with replacing(path) as aside:
            yield aside
            (aside / CONTENTS).write_text("".join(f"{file.name}\n" for file in sorted(aside.iterdir())))
            _require_replaceable(path)  # a build can take minutes
            if path.exists():
                path.rename(earlier)
    finally:
        if earlier.exists() and not path.exists():
            earlier.rename(path)
        remove(earlier)


def _require_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise SpecError(f"{path} is a file, and this format is a folder. Give -o another name.")
    if path == Path.cwd():
        raise SpecError(f"{path} is the current folder, which an export would replace. Give -o a new name.")
    listing = path / CONTENTS
    ours = {CONTENTS, *listing.read_text(errors="replace").splitlines()} if listing.is_file() else set()
    for file in sorted(path.iterdir()):
        if file.name not in ours:
            raise SpecError(
                f"{path} holds {file.name!r}, which no export wrote, and an export replaces the whole folder. "
                "Give -o a new name, or clear the folder."
            )
