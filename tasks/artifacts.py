"""Markdown artifacts for the Prefect UI, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from prefect.artifacts import create_markdown_artifact

from regrow.checks.figures import figure
from regrow.storage.project import Project

_MOST_ROWS = 200


def text(value: object) -> str:
    """A value as literal Markdown on one line."""
    shown = "" if value is None else figure(value) if isinstance(value, float) else str(value)
    return re.sub(r"([!-+/:-@\[-`{-~])", r"\\\1", " ".join(shown.split())).replace("www.", "www\\.")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [[text(cell) for cell in row] for row in rows]
    lines = [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body[:_MOST_ROWS]]]
    return (
        "\n".join(lines) + (f"\n\nAnd {len(body) - _MOST_ROWS:,} more." if len(body) > _MOST_ROWS else "")
        if body
        else ""
    )


def artifact_key(project: Project, topic: str) -> str:
    """Artifacts with one key form a history in the UI. A key takes only a-z, digits and dashes."""
    return re.sub(r"[^a-z0-9]+", "-", f"{project.folder.name} {topic}".lower()).strip("-")


def publish(project: Project, topic: str, *blocks: str) -> None:
    create_markdown_artifact("\n\n".join(filter(None, blocks)), key=artifact_key(project, topic))
