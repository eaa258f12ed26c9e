"""Keeping short commands short."""

import sys


def keep_pandas_from_arrow() -> None:
    """Arrow looks for pandas once, at its first array, and that import is a third of a small run."""
    import pyarrow as pa

    class Refusing:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ImportError(name)

    sys.meta_path.insert(0, Refusing())
    pa.array([])
    del sys.meta_path[0]
