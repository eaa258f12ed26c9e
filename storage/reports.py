"""A version's report, made anew on request, since whether it is live changes."""

from pathlib import Path

import msgspec

from regrow.errors import SpecError
from regrow.files import write_whole
from regrow.report.drawing import FORMATS, tree_file
from regrow.report.fact_types import Studies
from regrow.report.page import render_page
from regrow.report.standing import Standing
from regrow.report.tree import read_tree
from regrow.score.bundle import Bundle
from regrow.storage.ledger import read_ledger
from regrow.storage.project import Project
from regrow.storage.records import read_derived
from regrow.storage.registry import open_version
from regrow.storage.status import read_status


def reported_version(project: Project, version: str | None) -> Bundle:
    """By default the champion or, if there is none, the latest version."""
    ledger = read_ledger(project)
    latest = next((entry.version for entry in reversed(ledger.versions) if not entry.pruned), None)
    return open_version(project, version or ledger.champion or latest)


def studies_path(project: Project, version: str) -> Path:
    return project.report_path(version).with_suffix(".studies.json")


def write_report(project: Project, version: str | None = None, output: Path | None = None) -> Path:
    bundle = reported_version(project, version)
    standing = msgspec.convert(read_status(project), Standing, from_attributes=True)
    saved = studies_path(project, bundle.version)
    studies = read_derived(saved, Studies)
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
