"""A faster start for commands that use Arrow and not pandas."""

import sys


def keep_pandas_from_arrow() -> None:
    """Arrow imports pandas when it makes its first array. That is 315 modules, a quarter of a small `predict`.

    pandas can still be imported afterwards, and Arrow then finds it when it is needed.
    """
    import pyarrow as pa

    class HidePandas:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ImportError(name)

    sys.meta_path.insert(0, HidePandas())
    pa.array([])
    del sys.meta_path[0]
