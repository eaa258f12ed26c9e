"""The model as a C library: building one in the background, and scoring with it."""

import ctypes
import math
import os
import subprocess
import sys
import tempfile
import time
import uuid
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from regrow.errors import DataError
from regrow.score.c import compiler, supervisor
from regrow.score.c.source import NO_TL2CGEN
from regrow.score.matrices import checked_matrix, in_slices
from regrow.score.text import parse_model
from regrow.system.threads import default_threads

_ROW_NANOSECONDS = 2_000


class LibraryBuild:
    """Starts at once, in a child process that ends when this one does. `seconds=None` means no limit."""

    def __init__(
        self,
        model_text: str,
        path: str | os.PathLike[str],
        seconds: float | None = 30,
        threads: int | None = None,
    ) -> None:
        seconds, threads = math.inf if seconds is None else seconds, threads or default_threads()
        deadline = time.monotonic() + seconds
        model = parse_model(model_text)
        self._process: subprocess.Popen[bytes] | None = None
        self._why_not: str | None = None
        if find_spec("tl2cgen") is None:
            self._why_not = NO_TL2CGEN
        elif compiler.find_compiler() is None:
            self._why_not = compiler.NO_COMPILER
        elif not compiler.could_fit(model.nodes, seconds, threads):
            self._why_not = (
                f"Compiling {model.nodes:,} nodes would take longer than the limit of {seconds:g} s."
            )
        else:
            arguments = (Path(path).absolute(), os.getpid(), model.nodes, deadline, threads)
            with tempfile.TemporaryFile() as stdin:
                stdin.write(model_text.encode())
                stdin.seek(0)
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", supervisor.__name__, *map(str, arguments)],
                    stdin=stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )

    def wait(self) -> str | None:
        """None once the library is at its path, or else a sentence on why it is not."""
        if self._process is not None:
            lines = self._process.communicate()[1].decode(errors="replace").strip().splitlines()
            if self._process.returncode:
                self._why_not = lines[-1] if lines else supervisor.CANCELLED
            self._process = None
        return self._why_not

    def cancel(self) -> None:
        """Stop the build and its compilers. A library that is already finished stays."""
        if self._process is not None:
            self._process.terminate()
        self.wait()


class Library:
    """A built library, with the Forest's `predict`. Loading one runs its code: load only your own."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # The system caches libraries by name, and would return the old one after a rebuild.
        with tempfile.TemporaryDirectory() as scratch:
            alias = Path(scratch, f"{uuid.uuid4().hex}.so")
            alias.symlink_to(Path(path).absolute())
            try:
                self.functions = library = ctypes.CDLL(str(alias))
                self._predict = library.regrow_predict  # any other library lacks it
            except (OSError, AttributeError) as error:
                cause = str(error).removeprefix(f"{alias}: ")
                raise DataError(
                    f"Cannot load the library {str(path)!r} ({cause}). Build it again."
                ) from error
        size, pointer = ctypes.c_size_t, ctypes.c_void_p
        self._predict.argtypes = [pointer, size, size, ctypes.c_int, pointer]
        library.regrow_features.restype = library.regrow_outputs.restype = size
        self.features: int = library.regrow_features()
        self.outputs: int = library.regrow_outputs()

    def predict(self, matrix: Any, raw_score: bool = False, threads: int | None = None) -> np.ndarray:
        matrix = checked_matrix(matrix, self.features, threads)
        out = np.empty((len(matrix), self.outputs))

        def fill(rows: np.ndarray, scores: np.ndarray) -> None:
            rows = np.ascontiguousarray(rows)
            if self._predict(rows.ctypes.data, *rows.shape, bool(raw_score), scores.ctypes.data):
                raise MemoryError

        in_slices(fill, matrix, out, threads, _ROW_NANOSECONDS)
        return out if self.outputs > 1 else out.ravel()
