"""regrow demo: the whole loop on bundled flights, and history on a made-up order log."""

import itertools
import logging
import shlex
from importlib.resources import files
from pathlib import Path

from regrow.cli.command import Answer, command
from regrow.cli.parameters import budget_option
from regrow.cli.terminal import shown_path
from regrow.cli.training import run_summary
from regrow.errors import RegrowError
from regrow.storage.project import Project

log = logging.getLogger(__name__)

_FOLDER = "regrow-demo"
_MONTHS = {"june.csv": 6, "july.csv": 7, "august.csv": 8}


@command(default_project=_FOLDER)
@budget_option("For each model of the flights [default: 8].", default=8)
def demo(project: Project, budget: float) -> Answer:
    """Train on a month of real flights, retrain and score; then learn churn from an order log."""
    from regrow.deployments.adhoc import prefect_server
    from regrow.deployments.training import train
    from regrow.pipeline.predict import predict_entities, predict_file
    from regrow.sample.made_up import write_tables
    from regrow.score.outputs import Outputs
    from regrow.spec.choices import Choices
    from regrow.storage.registry.versions import load_model

    project = Project(_unused(project.folder))
    folder = project.folder
    with prefect_server():
        june, july, august = _write_months(folder)
        write_tables(folder / "tables")
        _announce(
            f"\n1. Will a flight be over 15 minutes late? Training on June 2013, in {shown_path(folder)}"
        )
        choices = Choices(target="arr_delay > 15", time="departure", key=("flight",))
        first = train(project, june, choices, budget=budget)
        _announce(*run_summary(first))
        _announce("\n2. July arrives. A new model is compared with the champion on a holdout of July flights")
        second = train(project, july, Choices(), budget=budget)
        _announce(*run_summary(second))
        _announce(
            "\n3. History. Who will order nothing for 30 days? Training on a made-up shop's bare order log"
        )
        shop, choices = (
            Project(folder / "churn"),
            Choices(target="count(*) = 0", time="placed", entities=("customer",), within="30d"),
        )
        churn = train(shop, folder / "tables/orders.csv", choices, budget=budget / 2)
        _announce(*run_summary(churn))
    _announce("\n4. Scoring the first week of August's flights, and every customer")
    at_risk = predict_entities(shop, churn.model, None, folder / "at_risk.csv", Outputs())
    scored = predict_file(
        project,
        load_model(project, second.champion or second.version),
        august,
        folder / "scores.csv",
        Outputs(keep=("departure",)),
    )
    lines = [
        f"Scored {scored.rows:,} flights with {scored.version}: {shown_path(scored.output)}",
        f"Scored {at_risk.rows:,} customers: {shown_path(at_risk.output)}",
        f"Report: {shown_path(str(second.report))}",
        "",
        "Try next:",
        f"  cd {shlex.quote(shown_path(folder))}",
        "  regrow status",
        "  regrow predict august.csv -o why.csv --explain",
        "  regrow train YOUR_FILE --target COLUMN --project ../my-project",
    ]
    return Answer(
        {
            "project": str(folder),
            "runs": [first, second],
            "churn": churn,
            "scored": scored,
            "report": second.report,
        },
        lines,
    )


def _announce(*lines: str) -> None:
    log.info("%s", "\n".join(lines), extra={"result": True})


def _unused(folder: Path) -> Path:
    """Nothing is overwritten: a second demo gets a folder of its own."""
    if folder.name != _FOLDER and any(folder.glob("*")):
        raise RegrowError(f"{folder} is not empty. Give the demo a new folder with --project.")
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([folder], numbered) if not any(path.glob("*")))


def _write_months(folder: Path) -> list[Path]:
    import pandas as pd

    with (files("regrow.sample") / "flights.parquet").open("rb") as sample:
        flights = pd.read_parquet(sample)
    folder.mkdir(parents=True, exist_ok=True)
    for name, month in _MONTHS.items():
        rows = flights[flights["departure"].dt.month == month]
        # August is still to come, so it has no delays yet.
        (rows.drop(columns="arr_delay") if month == 8 else rows).to_csv(folder / name, index=False)
    return [folder / name for name in _MONTHS]
