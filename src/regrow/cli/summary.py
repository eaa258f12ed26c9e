"""The few lines that end a retrain."""

from pathlib import Path
from typing import TYPE_CHECKING

from regrow.cli.common import columns

if TYPE_CHECKING:
    from regrow.storage.runs import Run


def run_summary(run: "Run") -> list[str]:
    notes = [f"Note: {note}" for note in run.notes]
    if run.decision == "skipped":
        return [f"skipped: {run.reason}", *notes]
    facts = {
        **run.facts(),
        "model": shown_path(Path(run.project, ".regrow", "versions", str(run.version))),
        "C library": run.library and shown_path(run.library),
        "report": run.report and shown_path(run.report),
    }
    return [
        "",
        *(f"Check: {worry}" for worry in run.worries),
        f"{run.version} {run.decision}: {run.reason}",
        *columns([(name, fact) for name, fact in facts.items() if fact], "  "),
        *notes,
    ]


def shown_path(path: str | Path) -> str:
    return str(Path(path).relative_to(Path.cwd()) if Path(path).is_relative_to(Path.cwd()) else path)
