"""A project folder, and where things are in it. Nothing stored holds its path, so it can be moved."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from regrow.errors import SpecError
from regrow.storage.locks import locked

if TYPE_CHECKING:
    from regrow.evaluate.metrics import Metric
    from regrow.learn.settings import LearnSettings
    from regrow.spec.settings import Spec
    from regrow.tables.schema.schema import Schema

FRAME = "the frame"


class Project:
    data_option = ""
    """What `regrow data` needs on its line to mean this store."""

    def __init__(self, folder: str | os.PathLike[str] = ".", state: Path | None = None) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.spec_path = self.folder / "regrow.toml"
        self.suite_path = self.folder / "expectations.json"
        self.state = state or self.folder / ".regrow"
        self.store_path = self.state / "store.duckdb"
        self.store_summary_path = self.state / "store.json"
        self.registry_path = self.state / "registry.json"
        self.alerts_path = self.state / "alerts.json"
        self.scored_path = self.state / "scored.json"
        self.forgotten_path = self.state / "forgotten.json"
        self.versions = self.state / "versions"
        self.libraries = self.state / "libraries"
        self.reports = self.state / "reports"
        self.predictions = self.state / "predictions"
        self.side_tables = self.state / "side_tables"
        self.side_counts_path = self.state / "side_tables.json"
        self.events = self.state / "events"
        self.history = self.state / "history"
        self.spoilt_path = self.state / "spoilt.parquet"
        self.cut_offs_path = self.state / "cut_offs.json"
        self.searches = self.state / "searches"
        self.scratch = self.state / "scratch"

    @cached_property
    def spec_text(self) -> str:
        """regrow.toml as it was when first asked for, so that one run sees one spec."""
        self.require_spec()
        return self._read_spec()

    def outline(self) -> str | None:
        """The text of a regrow.toml that the first table still has to complete. None if it is complete."""
        from regrow.spec.choices import is_outline

        text = self._read_spec() if self.spec_path.exists() else ""
        return text if is_outline(text) else None

    def _read_spec(self) -> str:
        try:
            return self.spec_path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise SpecError(f"{self.spec_path} is not UTF-8. Save it again as UTF-8.") from None

    @cached_property
    def spec(self) -> Spec:
        from regrow.spec.loading import parse_spec

        text = self.spec_text
        with self._naming_the_spec():
            return parse_spec(text)

    @cached_property
    def schema(self) -> Schema:
        from regrow.spec.resolving import resolve

        spec = self.spec
        with self._naming_the_spec():
            return resolve(spec)

    @cached_property
    def metric(self) -> Metric:
        from regrow.evaluate.metrics import get_metric

        metric = get_metric(self.spec.metric, self.schema.target.task, self.folder)
        with self._naming_the_spec():
            metric.loss(0)  # a custom one is loaded now, rather than in the middle of a search
        return metric

    @cached_property
    def learning(self) -> LearnSettings:
        """The spec's [learn], with the function of a custom objective in place of its name."""
        learn = self.spec.learn
        with self._naming_the_spec():
            return learn.with_functions(self.folder)

    @contextmanager
    def _naming_the_spec(self) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            raise SpecError(f"{self.spec_path}: {error}") from None

    def require_spec(self) -> None:
        if not self.spec_path.is_file():
            lack = "has no regrow.toml" if self.folder.exists() else "is not there"
            start = "Start a project with `regrow train FILE --target COLUMN`, or point --project at one."
            raise SpecError(f"{self.folder} {lack}. {self.nearby_hint() or start}")

    def nearby_hint(self) -> str:
        """For someone in the wrong folder: a sentence about the projects above and just inside this one."""
        above = [folder / "regrow.toml" for folder in self.folder.parents] if self.folder.exists() else []
        near = [
            str(spec.parent)
            for spec in [*above, *sorted(self.folder.glob("*/regrow.toml"))]
            if spec.is_file()
        ]
        if not near:
            return ""
        return f"There is a project in {' and in '.join(near[:3])}: go there, or name it with --project."

    def make_state(self) -> None:
        ignore = self.state / ".gitignore"
        if not ignore.exists() or not ignore.stat().st_size:
            self.state.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # a full disk must not stop a command that only takes a lock
                ignore.write_text("*\n")  # users' rows must not reach git by accident

    def stored_events(self) -> list[Project]:
        """The stores of the event tables that are on disk, whatever the spec says."""
        return [
            Project(self.folder, path.parent)
            for path in sorted(self.events.glob(f"*/{self.store_path.name}"))
        ]

    def version_numbers(self) -> list[int]:
        """Of the folders that are there, whatever the registry says."""
        return sorted(int(path.name[1:]) for path in self.versions.glob("v*") if path.name[1:].isdecimal())

    def library_path(self, version: str) -> Path:
        return self.libraries / f"{version}.so"

    def report_path(self, version: str) -> Path:
        return self.reports / f"{version}.html"

    def lock_path(self, name: str) -> Path:
        return self.state / "locks" / name

    def lock(
        self, name: str, waiting: str | None = None, *, shared: bool = False
    ) -> AbstractContextManager[None]:
        """Take locks in this order, or risk a deadlock:

        retrain, ingest, predictions, side_tables, history, store, registry, alerts.
        """
        self.make_state()
        return locked(self.lock_path(name), waiting, shared=shared)

    def name_of(self, path: Path) -> str:
        """A path as it is stored and shown: relative to the project if it lies inside.

        A frame reaches a flow as a file in the scratch folder.
        """
        whole = path.parent.resolve() / path.name  # a link keeps its own name
        if whole.is_relative_to(self.scratch):
            return FRAME
        return str(whole.relative_to(self.folder) if whole.is_relative_to(self.folder) else whole)
