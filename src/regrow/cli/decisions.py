"""promote, rollback, pin, unpin, prune and adopt."""

from pathlib import Path

import click

from regrow.cli.common import Answer, command
from regrow.cli.root import cli
from regrow.storage import decisions
from regrow.storage.ledger import Decision, read_ledger
from regrow.storage.project import Project

_reason = click.option("--reason", default="", metavar="TEXT", help="Saved in the log of decisions.")


def _answer(project: Project, decision: Decision, sentence: str) -> Answer:
    champion = read_ledger(project).champion
    data = {
        "action": decision.action,
        "version": decision.version,
        "reason": decision.reason,
        "champion": champion,
    }
    return Answer(data, [sentence.format(version=decision.version, champion=champion)])


@command(cli)
@click.argument("version")
@_reason
def promote(project: Project, version: str, reason: str) -> Answer:
    """Make a version the champion."""
    return _answer(project, decisions.promote(project, version, reason), "{champion} is the champion.")


@command(cli)
@_reason
def rollback(project: Project, reason: str) -> Answer:
    """Return to the champion before this one."""
    sentence = (
        "{champion} is the champion again. A new model must now win on rows that {version} never had; "
        "if a batch was to blame, retract it, and `regrow pin` holds {champion} for good."
    )
    return _answer(project, decisions.roll_back(project, reason), sentence)


@command(cli)
@_reason
def pin(project: Project, reason: str) -> Answer:
    """Keep the champion whatever the gate says."""
    return _answer(
        project, decisions.set_pinned(project, True, reason), "{champion} stays until `regrow unpin`."
    )


@command(cli)
@_reason
def unpin(project: Project, reason: str) -> Answer:
    """Let the gate replace the champion again."""
    return _answer(project, decisions.set_pinned(project, False, reason), "{champion} is no longer pinned.")


@command(cli)
@click.option(
    "--keep",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    metavar="N",
    help="How many of the newest to keep.",
)
@_reason
def prune(project: Project, keep: int, reason: str) -> Answer:
    """Delete old versions; never the champion or the rollback target."""
    pruned = decisions.prune(project, keep, reason)
    return Answer(
        {"pruned": pruned}, [f"Deleted {', '.join(pruned)}." if pruned else "There is nothing to delete."]
    )


@command(cli)
@click.argument("model", type=click.Path(path_type=Path), metavar="MODEL.txt")
@click.option(
    "--trained-until", required=True, metavar="DATE", help="The last day or moment that it learned from."
)
@_reason
def adopt(project: Project, model: Path, trained_until: str, reason: str) -> Answer:
    """Make the LightGBM model that is in production the champion to beat."""
    from regrow.storage.adopting import adopt_model

    return _answer(
        project, adopt_model(project, model, trained_until, reason), "Adopted as {version}, the champion."
    )
