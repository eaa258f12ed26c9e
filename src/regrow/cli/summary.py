"""The few lines that end a retrain."""

from pathlib import Path
from typing import TYPE_CHECKING

from regrow.checks.figures import figure
from regrow.cli.common import columns

if TYPE_CHECKING:
    from regrow.storage.runs import Run

_BASELINES = {"default_lightgbm": "default LightGBM"}


def run_summary(run: "Run") -> list[str]:
    notes = [f"Note: {note}" for note in run.notes]
    if run.decision == "skipped":
        return [f"skipped: {run.reason}", *notes]
    positive = "" if run.positive is None else f", positive class {run.positive!r}"
    baselines = [
        f"{_BASELINES.get(name, name)} {shown_score(score)}" for name, score in run.baselines.items()
    ]
    facts = {
        "target": run.target + positive,
        run.metric: f"{shown_score(run.score, run.interval)} on {run.holdout}",
        "baselines": ", ".join(baselines),
        "top features": ", ".join(f"{name} {share:.0%}" for name, share in run.top_features.items()),
        "champion": run.champion or f"none yet; `regrow promote {run.version}` takes this one anyway",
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


def shown_score(score: float | None, interval: tuple[float | None, float | None] = (None, None)) -> str:
    low, high = interval
    spread = "" if low is None or high is None else f" (95%: {figure(low)} to {figure(high)})"
    return "unknown" if score is None else figure(score) + spread


def shown_path(path: str | Path) -> str:
    return str(Path(path).relative_to(Path.cwd()) if Path(path).is_relative_to(Path.cwd()) else path)
