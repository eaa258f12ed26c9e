"""The `regrow` command. Commands import what they need when they run, so that help is instant."""

import gc
import importlib
import sys

from regrow.cli.root import cli

for module in (
    "training",
    "scoring",
    "status",
    "reporting",
    "exporting",
    "decisions",
    "data",
    "monitoring",
    "serving",
    "demo",
):
    importlib.import_module(f"regrow.cli.{module}")  # each adds its commands


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects, and all of them stay
    if sys.argv[1:2] == ["predict"]:
        _keep_pandas_from_arrow()
    try:
        cli(prog_name="regrow")
    finally:
        gc.freeze()  # or Python would search them all again as it exits


def _keep_pandas_from_arrow() -> None:
    """Arrow looks for pandas once, at its first array, and that import is a third of a small run."""
    import pyarrow as pa

    class Refusing:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ImportError(name)

    sys.meta_path.insert(0, Refusing())
    pa.array([])
    del sys.meta_path[0]
