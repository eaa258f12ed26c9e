"""How the kernels are compiled: on first use, for one signature, and then kept on disk."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Callers own all memory, so there are no references to count, and no division needs a check for zero.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

MATRIX = numba.types.Array(numba.float64, 2, "A", readonly=True)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


class Kernel:
    """A compiled function whose first argument is a float64 matrix in any memory order.

    The types of the other arguments are fixed by the first call, so each kernel compiles once.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        # numba's cache knows the CPU, but watches only the file that holds the function itself.
        # The name is part of the cache's key, so this makes it watch the helpers too.
        function.__qualname__ += f"_{_digest(function.__module__)}"
        self._function = function
        self.dispatcher: Any = None

    def __call__(self, matrix: Any, *arguments: Any) -> None:
        if self.dispatcher is None:
            self.dispatcher = self._compile((MATRIX, *map(numba.typeof, arguments)))
        self.dispatcher(matrix, *arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        try:
            return numba.njit([signature], cache=True, nogil=True, **_OPTIONS)(self._function)
        except (RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written
            return numba.njit([signature], nogil=True, **_OPTIONS)(self._function)


@cache
def _digest(module: str) -> str:
    folder = Path(str(sys.modules[module].__file__)).parent
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
