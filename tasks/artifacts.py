"""Markdown artifacts for the Prefect UI, in which users' text stays text."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence

from prefect.artifacts import create_markdown_artifact

from regrow.evaluate.verdicts import Score
from regrow.figures import figure
from regrow.spec.settings import digest_of
from regrow.storage.project import Project

_MOST_ROWS = 200


def text(value: object) -> str:
    """A value as literal Markdown on one line."""
    shown = "" if value is None else figure(value) if isinstance(value, float) else str(value)
    return re.sub(r"([!-+/:-@\[-`{-~])", r"\\\1", " ".join(shown.split())).replace("www.", "www\\.")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [[text(cell) for cell in row] for row in rows]
    if not body:
        return ""
    lines = [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body[:_MOST_ROWS]]]
    if len(body) > _MOST_ROWS:
        lines += ["", f"And {len(body) - _MOST_ROWS:,} more."]
    return "\n".join(lines)


def score_table(metric: str, scores: Mapping[str, Score | None], of: str = "Model") -> str:
    rows = [(name, score.value, score.low, score.high) for name, score in scores.items() if score]
    return table([of, text(metric), "95% from", "to"], rows)


def image(title: str, svg: str) -> str:
    address = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f"#### {text(title)}\n\n![{text(title)}]({address})"


def artifact_key(project: Project, topic: str) -> str:
    """Artifacts with one key form a history in the UI. A key takes only a-z, digits and dashes."""
    place = digest_of(str(project.folder))[:4]  # two projects may have one name
    return re.sub(r"[^a-z0-9]+", "-", f"{project.folder.name} {topic} {place}".lower()).strip("-")


def publish(project: Project, topic: str, *blocks: str) -> None:
    create_markdown_artifact("\n\n".join(filter(None, blocks)), key=artifact_key(project, topic))
