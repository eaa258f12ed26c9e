"""Tasks that tune and train."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from regrow.errors import RegrowError
from regrow.figures import count, figure
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain import training
from regrow.pipeline.retrain.history import add_history
from regrow.pipeline.retrain.results import Baselines, Evaluated, Selected, Split, Trained, Tuned
from regrow.score.documents import best_first
from regrow.storage.project import Project
from regrow.tasks.artifacts import artifact_key, publish, table, text
from regrow.tasks.base import step

log = logging.getLogger(__name__)


@contextmanager
def workers(project: Project, settings: LearnSettings) -> Iterator[dict[str, Any]]:
    """The learner's options for the spec's cluster, if it names one."""
    if project.spec.cluster is None:
        yield {}
        return
    if not find_spec("prefect_dask"):
        raise RegrowError(
            "regrow.toml names a [cluster], which needs regrow's dask extra. Install regrow[dask], "
            "or remove [cluster] to learn on this machine."
        )
    from regrow.tasks.cluster import connected

    with connected(project.spec.cluster, settings, project.metric) as options:
        yield options


@step("history")
def history(project: Project, settings: LearnSettings, split: Split) -> Split:
    split = add_history(project, settings, split)
    kept = [(name,) for name in split.history.features if name not in split.history.unused]
    publish(project, "history", *map(text, split.notes), table(["Feature"], kept))
    return split


@step("baselines")
def baselines(project: Project, settings: LearnSettings, split: Split, workers: dict[str, Any]) -> Baselines:
    return training.fit_baselines(project, settings, split, **workers)


@step("tune")
def tune(project: Project, settings: LearnSettings, baselines: Baselines) -> Tuned:
    key = artifact_key(project, "tuning progress")
    progress = cast(UUID, create_progress_artifact(0, key=key, description="The share of the budget used"))
    tuned = training.tune(settings, baselines, lambda share: update_progress_artifact(progress, 100 * share))
    update_progress_artifact(progress, 100)
    trials = tuned.learner.trials
    rows = [
        (trial.loss, trial.rounds, trial.rows, trial.seconds, trial.origin, _listed(trial.params))
        for trial in best_first(trials)[:20]
    ]
    header = ["Loss", "Rounds", "Rows", "Seconds", "Origin", "Hyperparameters"]
    publish(project, "trials", f"The best of {count(len(trials), 'trial')}.", table(header, rows))
    return tuned


@step("select features")
def select_features(project: Project, tuned: Tuned) -> Selected:
    selected = training.select_features(tuned)
    kept, dropped = selected.selection.kept, selected.selection.dropped
    sentence = f"Keeping {len(kept):,} of {count(len(kept) + len(dropped), 'feature')}"
    log.info("%s after %s", sentence, count(len(tuned.learner.trials), "trial"))
    publish(project, "selection", f"{sentence}.", table(["Dropped", "Why"], dropped.items()))
    return selected


train = step("train")(training.train)


@step("train as the champion")
def train_as_champion(settings: LearnSettings, split: Split, trained: Trained, after: Evaluated) -> Trained:
    """`after` is for the graph in the UI."""
    return training.train_as_champion(settings, split, trained)


@step("refit")
def refit(settings: LearnSettings, split: Split, trained: Trained, after: Evaluated) -> Trained:
    """`after` is for the graph in the UI."""
    return training.refit(settings, split, trained)


def _listed(params: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {figure(value, 3) if isinstance(value, float) else value}" for name, value in params.items()
    )
