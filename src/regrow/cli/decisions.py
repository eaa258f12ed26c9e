"""The commands for manual decisions: promote, rollback, pin, unpin, prune and adopt."""

import logging
from pathlib import Path

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import PATH, complete_versions
from regrow.pipeline.versions import decisions
from regrow.storage.project import Project
from regrow.storage.registry.state import Decision, read_registry

_reason = click.option("--reason", default="", metavar="TEXT", help="Saved in the log of decisions.")


def _answer(project: Project, decision: Decision, sentence: str) -> Answer:
    champion = read_registry(project).champion
    data = {
        "action": decision.action,
        "version": decision.version,
        "reason": decision.reason,
        "champion": champion,
    }
    return Answer(data, [sentence.format(version=decision.version, champion=champion)])


@command('regrow promote v3 --reason "better on new customers"')
@click.argument("version", shell_complete=complete_versions)
@_reason
def promote(project: Project, version: str, reason: str) -> Answer:
    """Make a version the champion."""
    from regrow.pipeline.library import build_missing_library

    decision = decisions.promote(project, version, reason)
    if note := build_missing_library(project, decision.version):
        logging.getLogger(__name__).warning("%s", note)
    return _answer(project, decision, "{champion} is the champion.")


@command('regrow rollback --reason "scores look wrong"', "regrow promote v2   # to choose the version")
@_reason
def rollback(project: Project, reason: str) -> Answer:
    """Return to the champion before this one."""
    sentence = (
        "{champion} is the champion again. To replace it, a model has to win on rows that {version} never had.\n"
        "If a bad batch was the cause, `regrow data retract` takes it back. `regrow promote {version}` undoes this."
    )
    return _answer(project, decisions.roll_back(project, reason), sentence)


@command()
@_reason
def pin(project: Project, reason: str) -> Answer:
    """Keep the champion, however good a new model is."""
    return _answer(
        project, decisions.set_pinned(project, True, reason), "{champion} stays until `regrow unpin`."
    )


@command()
@_reason
def unpin(project: Project, reason: str) -> Answer:
    """Let a new model replace the champion again."""
    return _answer(project, decisions.set_pinned(project, False, reason), "{champion} is no longer pinned.")


@command()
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


@command("regrow adopt model.txt --trained-until 2024-06-30")
@click.argument("model", type=PATH, metavar="MODEL.txt")
@click.option(
    "--trained-until", required=True, metavar="DATE", help="The last day or moment in its training rows."
)
@_reason
def adopt(project: Project, model: Path, trained_until: str, reason: str) -> Answer:
    """Make the LightGBM model that is in production the champion to beat."""
    from regrow.pipeline.adopt import adopt_model

    return _answer(
        project, adopt_model(project, model, trained_until, reason), "Adopted as {version}, the champion."
    )
