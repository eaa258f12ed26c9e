"""`regrow.train` and `regrow.load`."""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regrow.errors import RegrowError, SpecError, did_you_mean, explaining_os_errors
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.pipeline.retrain.outcome import Run
    from regrow.score.model import Model

_LINGER_SECONDS = 120


@explaining_os_errors()
def train(
    data: Any = None,
    target: str | None = None,
    *,
    project: str | os.PathLike[str] = ".",
    budget: float | None = None,
    threads: int | None = None,
    force: bool = False,
    key: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    entities: str | Sequence[str] = (),
    events: Any = (),
    **choices: Any,
) -> Run:
    """Ingest a frame or a file, and run the retrain flow, as `regrow train` does.

    In a folder with no regrow.toml, one is drafted from `data`, `target`, `key`, `drop`, `categorical`, `entities`
    and these: task, metric, time, label_delay, horizon, within, group, positive, day_first, decimal, encoding and
    sheet. `events` is a frame or a file, a list of them, or a dict of them by their tables' names.
    """
    from regrow.deployments import training
    from regrow.spec.choices import Choices
    from regrow.spec.loading import convert

    for name in choices.keys() - Choices.__struct_fields__:
        known = [*Choices.__struct_fields__, "project", "budget", "threads", "force"]
        raise SpecError(f"regrow.train has no argument {name!r}.{did_you_mean(name, known)}")
    if not isinstance(target, str | None):
        raise SpecError(
            "target takes the name of a column, as text. Put the labels in the table, and name them."
        )
    if not isinstance(budget, Real | None):
        raise SpecError(f"budget is {budget!r}; give a number of seconds.")
    if not isinstance(threads, Integral | None):
        raise SpecError(f"threads is {threads!r}; give a whole number.")
    lists = {"key": key, "drop": drop, "categorical": categorical, "entities": entities}
    given = {
        name: [names] if isinstance(names, str) else list(map(str, names)) for name, names in lists.items()
    }
    plain = {name: value.item() if hasattr(value, "item") else value for name, value in choices.items()}
    chosen = convert({"target": target, **given, **plain}, Choices)
    tables = events if isinstance(events, list | tuple) else [] if events is None else [events]
    named = list(events.items()) if isinstance(events, dict) else [(None, table) for table in tables]
    return training.train(
        Project(project),
        data,
        chosen,
        events=named,
        budget=budget,
        threads=threads,
        force=force,
        linger=_LINGER_SECONDS,
    )


@explaining_os_errors()
def load(path: str | os.PathLike[str] = ".", version: str | int | None = None) -> Model:
    """A project's champion or another of its versions, or an exported bundle."""
    from regrow.score.bundle import MANIFEST, Bundle
    from regrow.score.model import Model
    from regrow.storage.registry.versions import load_model

    folder = Path(path).expanduser()
    if folder.is_file():
        raise SpecError(
            f"{folder} is a file. regrow.load takes the folder of a project or of a bundle; "
            "other exports are loaded by their own libraries."
        )
    if not (folder / MANIFEST).is_file() or (folder / ".regrow").is_dir():
        return load_model(Project(folder), version)
    if version is not None:
        raise RegrowError(f"{folder} is a bundle, which holds one version. Leave the version out.")
    return Model.from_bundle(Bundle(folder))
