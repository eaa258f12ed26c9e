"""The few lines that end a retrain."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from regrow.cli.terminal import facts, shown_path
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.pipeline.retrain.outcome import Run

_NEEDS_MORE_ROWS = {
    "no_new_rows",
    "rolled_back",
    "too_few_rows",
    "not_measurable",
    "may_be_worse",
    "may_be_luck",
}


def run_summary(run: Run) -> list[str]:
    if run.decision == "skipped":
        return [f"skipped: {run.reason}", *(f"Note: {note}" for note in run.notes)]
    paths = {
        "model": Project(run.project).versions / str(run.version),
        "C library": run.library,
        "report": run.report,
    }
    return [
        "",
        *(f"Check: {warning}" for warning in run.worries),
        f"{run.version} {run.decision}: {run.reason}",
        *facts({**run.facts(), **{name: path and shown_path(str(path)) for name, path in paths.items()}}),
        *(f"Note: {note}" for note in run.notes),
    ]


def next_steps(run: Run) -> list[str]:
    """What to do after a first model, or after a verdict that had too little evidence."""
    project = Project(run.project)
    if run.code == "first_model":
        return [
            f"Next: {suggested(project, 'report')} shows it in full, "
            f"and {suggested(project, 'predict FILE -o scores.csv')} scores with it."
        ]
    if run.code in _NEEDS_MORE_ROWS and run.champion:
        return [
            "Next: train again when more rows have come; these will count then too. "
            f"{suggested(project, f'promote {run.version}')} makes it the champion anyway."
        ]
    return []


def suggested(project: Project, words: str) -> str:
    """A command that works from the folder that the user is in."""
    where = "" if project.folder == Path.cwd() else f" --project {shlex.quote(shown_path(project.folder))}"
    return f"`regrow {words}{where}`"
