"""`regrow report`: a version's page, one of its trees, and the studies of `--full`."""

import logging
from pathlib import Path

import msgspec

from regrow.errors import RegrowError, SpecError
from regrow.pipeline.status import read_status
from regrow.report.page import render_page
from regrow.report.standing import Standing
from regrow.report.stats.fact_types import Studies
from regrow.report.svg.tree_graph import FORMATS, tree_file
from regrow.report.tree import read_tree
from regrow.score.bundle import Bundle
from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.versions import open_version
from regrow.system.files import write_whole

log = logging.getLogger(__name__)


def reported_version(project: Project, version: str | None) -> Bundle:
    """By default the champion or, if there is none, the latest version."""
    registry = read_registry(project)
    latest = next((entry.version for entry in reversed(registry.kept_versions)), None)
    return open_version(project, version or registry.champion or latest)


def studies_path(project: Project, version: str) -> Path:
    return project.report_path(version).with_suffix(".studies.json")


def write_report(project: Project, version: str | None = None, output: Path | None = None) -> Path:
    bundle = reported_version(project, version)
    standing = msgspec.convert(read_status(project), Standing, from_attributes=True)
    studies = read_derived(studies_path(project, bundle.version), Studies)
    path = output or project.report_path(bundle.version)
    write_whole(path, render_page(bundle, standing, studies).encode())
    return path


def write_tree(project: Project, version: str | None, number: int, output: Path | None) -> Path:
    bundle = reported_version(project, version)
    path = output or project.reports / f"{bundle.version}.tree-{number}.svg"
    format = path.suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise SpecError(f"A tree cannot be written as {path.name!r}. End the name in .png, .svg or .dot.")
    write_whole(path, tree_file(read_tree(bundle, number), format))
    return path


def study_version(project: Project, version: str | None) -> None:
    """Run the studies of `report --full`. They are saved, so every later report of this version shows them."""
    # A plain report needs neither LightGBM nor DuckDB.
    from regrow.datasets.from_rows import require_enough_rows
    from regrow.pipeline.rebuild import as_trained
    from regrow.report.stats.studies import Study

    bundle = reported_version(project, version)
    if bundle.evaluation is None:
        raise RegrowError(f"{bundle.version} was adopted, so it cannot be trained again. Leave out --full.")
    log.info("Rebuilding the rows of %s", bundle.version)
    with as_trained(project, bundle) as (then, snapshot):
        dataset = snapshot.dataset
        settings, metric = then.learning, then.metric
    require_enough_rows(dataset.task, dataset.target, dataset.groups, f"The rows of {bundle.version}")
    studies = Study(
        dataset, bundle.metadata.preprocessing, bundle.evaluation.learning, settings, metric
    ).run()
    write_record(studies_path(project, bundle.version), studies)
