"""The C library of a version that goes live. It is put in place only once it has agreed with LightGBM."""

import logging
from contextlib import closing
from typing import TYPE_CHECKING

from regrow.errors import RegrowError
from regrow.storage.project import Project
from regrow.system.files import remove

if TYPE_CHECKING:
    import numpy as np

log = logging.getLogger(__name__)

_NOT_BUILT = "No C library was built; regrow's own scoring does not need one."


class PendingLibrary:
    """Starts building at once, in a child process. Close it, finished or not."""

    def __init__(self, project: Project, version: str, model_text: str, threads: int | None) -> None:
        from regrow.score.library import LibraryBuild

        self._path, self._model_text = project.library_path(version), model_text
        self._seconds = project.spec.compile.seconds
        self._unchecked = project.libraries / "unchecked" / version / "model.so"
        remove(self._unchecked.parents[1])  # what a killed build left
        self._unchecked.parent.mkdir(parents=True)
        self._build = LibraryBuild(model_text, self._unchecked, self._seconds, threads)

    def finish(self, rows: np.ndarray) -> str | None:
        """Check it on these encoded rows. None once it is in place; else a note on why there is none."""
        from regrow.score.library import Library
        from regrow.score.parity import disagreement

        log.info("The model is live. Waiting for its C library, for at most %g s", self._seconds)
        if why_not := self._build.wait() or disagreement(Library(self._unchecked), self._model_text, rows):
            return f"{_NOT_BUILT} {why_not}"
        self._unchecked.replace(self._path)
        return None

    def close(self) -> None:
        self._build.cancel()
        remove(self._unchecked.parents[1])


def build_missing_library(project: Project, version: str) -> str | None:
    """For a version that was promoted by hand. Gives a note if the build fails."""
    try:
        if not project.spec.compile.seconds or project.library_path(version).exists():
            return None
        from regrow.export.samples import sample_matrix
        from regrow.storage.registry.versions import open_version

        bundle, threads = open_version(project, version), project.spec.learn.threads
        with (
            project.lock("library"),
            closing(PendingLibrary(project, version, bundle.model_text, threads)) as library,
        ):
            return library.finish(sample_matrix(bundle))
    except (RegrowError, OSError) as error:
        return f"{_NOT_BUILT} {error}"
