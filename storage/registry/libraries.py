"""A version's C library: a cache beside it, which appears only once it has agreed with LightGBM."""

import numpy as np

from regrow.score.library import Library, LibraryBuild
from regrow.score.parity import disagreement
from regrow.storage.project import Project
from regrow.system.files import remove


class PendingLibrary:
    """Starts building at once, in a child process."""

    def __init__(self, project: Project, model_text: str, rows: np.ndarray, threads: int | None) -> None:
        self._project, self._model_text, self._rows = project, model_text, rows
        self._unchecked = project.libraries / "unchecked" / "model.so"
        remove(self._unchecked.parent)
        self._unchecked.parent.mkdir(parents=True)
        self._build = LibraryBuild(model_text, self._unchecked, project.spec.compile.seconds, threads)

    def finish(self, version: str) -> str | None:
        """None once the library is in place; else a sentence on why there is none."""
        why_not = self._build.wait() or disagreement(Library(self._unchecked), self._model_text, self._rows)
        if why_not is None:
            self._unchecked.replace(self._project.library_path(version))
        return why_not

    def close(self) -> None:
        self._build.cancel()
        remove(self._unchecked.parent)
