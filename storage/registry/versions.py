"""The versions of a project: opening them and adding one."""

from collections.abc import Mapping
from datetime import datetime

from regrow.score.bundle import Bundle, write_bundle
from regrow.score.documents import Evaluation, Lineage
from regrow.score.model import Model
from regrow.storage.history_cache import HistoryCache
from regrow.storage.project import Project
from regrow.storage.registry.state import Entry, RegistryState, read_registry, save_registry
from regrow.storage.store.side_tables import SideTables
from regrow.system.files import remove_partial


def open_version(project: Project, version: str | int | None = None) -> Bundle:
    """A version, or the champion."""
    if not project.registry_path.exists():
        project.require_spec()
    return Bundle(project.versions / read_registry(project).entry(version).version)


def load_model(project: Project, version: str | int | None = None) -> Model:
    bundle = open_version(project, version)
    return Model.from_bundle(bundle, SideTables(project), HistoryCache(project, bundle))


def add_version(project: Project, registry: RegistryState, contents: Mapping[str, object]) -> str:
    """Write the next version's folder. It exists once the caller saves the registry with an entry for it."""
    version = registry.next_version()
    folder = project.versions / version
    if project.versions.exists():
        remove_partial(project.versions)
    if not project.registry_path.exists():
        # So a folder with no registry always means that the registry is lost.
        save_registry(project, registry)
    if folder.exists():
        # A killed run left it, or the registry is older than the folders. Either way it is not ours to delete.
        folder.rename(folder.with_name(f"unregistered-{version}-{folder.stat().st_mtime_ns}"))
    write_bundle(folder, version, contents)
    return version


def trained_entry(version: str, created: datetime, evaluation: Evaluation, lineage: Lineage) -> Entry:
    verdict = evaluation.verdict
    return Entry(
        version,
        created,
        verdict.decision,
        verdict.reason,
        metric=evaluation.metric,
        score=evaluation.score,
        fingerprint=lineage.fingerprint,
        spec=lineage.snapshot.spec if lineage.snapshot else None,
        outright=verdict.outright,
        waiting=verdict.code in ("pinned", "manual_promotion", "champion_changed"),
        code=verdict.code,
        outlook=evaluation.outlook,
        constant_score=evaluation.baselines["constant"].value,
        last_batch=max(lineage.snapshot.batches, default=0) if lineage.snapshot else 0,
    )
