"""Compiled kernels on disk. numba's own cache fails on a damaged file, and reads only where it can write.

This module uses numba's internals. If it raises any error, `Kernel` compiles without a cache.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import caching, config, serialize


class KernelCache(caching.NullCache):
    """Reads the first folder that has an undamaged entry, and writes to the first that takes one."""

    def __init__(self, function: Callable[..., None]) -> None:
        is_named = config.CACHE_DIR  # type: ignore[attr-defined]
        shared = caching.UserProvidedCacheLocator if is_named else caching.InTreeCacheLocator
        self._folders = [_cache_in(locator, function) for locator in (shared, caching.UserWideCacheLocator)]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders:
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                # The public method first imports numba's whole compiler and SciPy's BLAS, which takes longer than
                # reading a model. These kernels need neither.
                if found := folder._load_overload(signature, context):
                    return found
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for folder in self._folders:
            with suppress(OSError):
                try:
                    folder.save_overload(signature, compiled)
                except Exception:  # noqa: BLE001 - saving reads the index, which may be what is damaged
                    folder.flush()
                    folder.save_overload(signature, compiled)
                return


def _cache_in(locator: Any, function: Callable[..., None]) -> Any:
    class Unchecked(locator):
        @classmethod
        def from_function(cls, function: Any, file: str) -> Any:
            return cls(function, file)

    class Entries(caching.CompileResultCacheImpl):
        """Compressed for zlib's checksum, since damaged machine code would crash or score wrongly."""

        _locator_classes = [Unchecked]  # noqa: RUF012

        def reduce(self, compiled: Any) -> bytes:
            return zlib.compress(serialize.dumps(super().reduce(compiled)))

        def rebuild(self, context: Any, entry: bytes) -> Any:
            return super().rebuild(context, pickle.loads(zlib.decompress(entry)))

    class Folder(caching.Cache):
        _impl_class: Any = Entries

    return Folder(function)
