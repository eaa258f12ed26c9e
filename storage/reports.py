"""A version's report, made anew on request, since whether it is live changes."""

from pathlib import Path

from regrow.files import write_whole
from regrow.report.page import render_page
from regrow.storage.project import Project
from regrow.storage.registry import open_version
from regrow.storage.status import read_status


def write_report(project: Project, version: str | None = None) -> Path:
    """By default the champion's or, if there is none, the latest version's."""
    status = read_status(project)
    latest = status.versions[-1].version if status.versions else None
    bundle = open_version(project, version or status.champion or latest)
    path = project.report_path(bundle.version)
    write_whole(path, render_page(bundle, status.champion).encode())
    return path
