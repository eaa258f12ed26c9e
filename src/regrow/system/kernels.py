"""How the kernels are compiled: on first use, for one signature, and then kept on disk."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from regrow.system.stopwatch import paused

# Callers own all memory, so there are no references to count, and no division needs a check for zero.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

MATRIX = numba.types.Array(numba.float64, 2, "A", readonly=True)
BYTES = numba.types.Array(numba.uint8, 1, "C", readonly=True)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


class Kernel:
    """A compiled function whose first argument is, by default, a float64 matrix in any memory order.

    The types of the other arguments are fixed by the first call, so each kernel compiles once.
    """

    def __init__(self, function: Callable[..., None], first: Any = MATRIX) -> None:
        # numba's cache knows the CPU, but watches only the file that holds the function itself.
        # The name is part of the cache's key, so this makes it watch the helpers too.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
        self._function, self._first = function, first
        self.dispatcher: Any = None

    def __call__(self, matrix: Any, *arguments: Any) -> None:
        if self.dispatcher is None:
            with paused():
                self.dispatcher = self._compile((self._first, *map(numba.typeof, arguments)))
        self.dispatcher(matrix, *arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        options = {"nogil": True, **_OPTIONS}
        try:
            from regrow.system.kernel_cache import KernelCache

            dispatcher = numba.njit(**options)(self._function)
            dispatcher._cache = KernelCache(self._function)
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        except Exception:  # noqa: BLE001 - the cache uses numba's internals, which any release may change
            return numba.njit(signature, **options)(self._function)
        return dispatcher


@cache
def _digest(folder: Path) -> str:
    """Of the kernel's folder and the one above it, whose constants may be compiled into it."""
    paths = [*sorted(folder.glob("*.py")), *sorted(folder.parent.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]
