"""The user's own Python functions, named as `module:function`."""

import importlib
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from regrow.errors import SpecError, did_you_mean

Function = Callable[..., Any]


def names_function(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def load_function(reference: str, folder: Path) -> Function:
    """From a file in the folder, read afresh so that edits count, or else from an installed module."""
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise SpecError(f'{reference!r} does not name a function. For losses.py, write "losses:my_function".')
    file = folder / f"{module.replace('.', '/')}.py"
    with blaming(f"Loading {reference!r}", f"Put {file.name} beside regrow.toml, or correct it."):
        members = runpy.run_path(str(file)) if file.is_file() else vars(importlib.import_module(module))
    if not callable(members.get(name)):
        raise SpecError(f"{module!r} has no function {name!r}.{did_you_mean(name, members)}")
    return members[name]


@contextmanager
def blaming(what: str, fix: str) -> Iterator[None]:
    """An error in the user's code gets a message that names it, and not regrow's traceback."""
    try:
        yield
    except Exception as error:
        raise SpecError(f"{what} failed with {type(error).__name__}: {error}. {fix}") from error
