"""Tasks that learn. Together they keep to the budget."""

import logging
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from regrow.errors import RegrowError
from regrow.evaluate.metrics import CustomMetric
from regrow.figures import count, figure
from regrow.learn.final.checks import refit_holds, verified
from regrow.learn.search.warm_start import WarmStart
from regrow.score.training_summary import Trial, best_first
from regrow.spec.resolving import time_span
from regrow.spec.settings import digest_of
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.trial_log import SearchLog
from regrow.storage.registry.versions import open_version
from regrow.tasks.artifacts import artifact_key, publish, table
from regrow.tasks.base import step
from regrow.tasks.workspace import Workspace

if TYPE_CHECKING:
    from regrow.learn.final.initial_model import InitialModel

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 3


@step("baselines")
def baselines(work: Workspace) -> None:
    from regrow.learn.learner import Learner

    snapshot, contest = work.snapshot, work.contest
    name = digest_of([snapshot.fingerprint, snapshot.name.spec, contest.learn.tobytes()])
    work.search = SearchLog(work.project, name)
    if resumed := work.search.resume():
        log.info("Resuming an interrupted search from its %s", count(len(resumed), "trial"))
    work.learner = Learner(
        work.learning,
        work.settings,
        work.metric,
        gap=time_span(work.project.spec, "label_delay") or 0,
        base=_base(work),
        final_rows=len(contest.final),
        earlier=_earlier(work),
        resumed=resumed,
        on_trial=_Progress(work),
        **_on_cluster(work),
    )
    log.info("Scoring the baselines")
    work.baselines = {
        name: predict(work.holdout.columns) for name, predict in work.learner.baselines().items()
    }


@step("tune")
def tune(work: Workspace) -> None:
    settings = work.settings
    log.info(
        "Tuning, %s",
        f"for {count(settings.trials, 'trial')}"
        if settings.trials
        else f"within a budget of {settings.budget:g} s",
    )
    key = artifact_key(work.project, "tuning progress")
    work.progress = cast(
        UUID, create_progress_artifact(0, key=key, description="The share of the budget used")
    )
    work.learner.tune()
    update_progress_artifact(work.progress, 100)
    trials = work.learner.trials
    rows = [
        (t.loss, t.rounds, t.rows, t.seconds, t.origin, _listed(t.params)) for t in best_first(trials)[:20]
    ]
    header = ["Loss", "Rounds", "Rows", "Seconds", "Origin", "Parameters"]
    publish(work.project, "trials", f"The best of {count(len(trials), 'trial')}.", table(header, rows))


@step("select features")
def select(work: Workspace) -> None:
    selection = work.learner.select()
    sentence = f"Keeping {len(selection.kept):,} of {count(len(work.learning.columns.columns), 'feature')}"
    log.info("%s after %s", sentence, count(len(work.learner.trials), "trial"))
    publish(work.project, "selection", f"{sentence}.", table(["Dropped", "Why"], selection.dropped.items()))


@step("train")
def train(work: Workspace) -> None:
    log.info("Training")
    work.scorer, work.kernel_fault = verified(work.learner.train(), work.snapshot.dataset.columns)
    work.learned = work.contest.learn
    work.predictions = work.scorer.predict(work.holdout.columns, work.settings.threads)


@step("refit")
def refit(work: Workspace) -> None:
    """The winner learns from the holdout too, unless that takes it far from the model that was judged."""
    log.info("Refitting on all %s", count(len(work.contest.final), "row"))
    dataset, final, holdout = work.snapshot.dataset, work.contest.final, work.holdout
    refitted = work.learner.refit(dataset if len(final) == len(dataset) else dataset.take(final))
    if refitted is None:
        work.notes.append(
            "The refit could not grow as large as the judged model in its time, so the judged one is kept."
        )
        return
    refitted, fault = verified(refitted, dataset.columns)
    predictions = refitted.predict(holdout.columns, work.settings.threads)
    if refit_holds(holdout.task, work.predictions, predictions, holdout.target):
        work.scorer, work.kernel_fault, work.learned = refitted, fault, final
    else:
        work.notes.append("The refit strayed from the judged model, so the judged one is kept.")


class _Progress:
    """Saves each trial as it ends, and now and then says how the search is going."""

    def __init__(self, work: Workspace) -> None:
        self._work, self._said = work, time.monotonic()

    def __call__(self, trial: Trial) -> None:
        work, settings = self._work, self._work.settings
        work.search.append(trial)
        if time.monotonic() - self._said < _PROGRESS_SECONDS:
            return
        self._said, trials = time.monotonic(), work.learner.trials
        share = len(trials) / settings.trials if settings.trials else work.learner.spent / settings.budget
        update_progress_artifact(work.progress, min(100 * share, 100))
        best = "".join(f", best loss {figure(best.loss or 0)}" for best in best_first(trials)[:1])
        log.info(
            "  %s%s, %.0f%% of the budget",
            count(len(trials), "trial"),
            best,
            100 * share,
            extra={"progress": True},
        )


def _on_cluster(work: Workspace) -> dict[str, Any]:
    """The learner's options for the spec's cluster, if it names one."""
    if (settings := work.project.spec.cluster) is None:
        return {}
    if not find_spec("prefect_dask"):
        raise RegrowError(
            "regrow.toml names a [cluster], which needs regrow's dask extra. Install regrow[dask], "
            "or remove [cluster] to learn on this machine."
        )
    from regrow.tasks.cluster import connected

    functions = list(filter(callable, work.settings.params.values()))
    functions += [work.metric.function] if isinstance(work.metric, CustomMetric) else []
    cluster = work.cleanup.enter_context(connected(settings, functions))
    return {"runner": cluster.runner, "final_fit": cluster.final_fit}


def _base(work: Workspace) -> "InitialModel | None":
    if not work.settings.continue_training or work.rival is None:
        return None
    from regrow.pipeline.retrain.initial_model import champion_as_base

    base, sentence = champion_as_base(work.project, work.contest, work.learning, work.settings)
    work.notes.append(sentence)
    return base


def _earlier(work: Workspace) -> WarmStart:
    if last := read_registry(work.project).last_trained:
        with suppress(RegrowError):  # pruned or damaged: the search just starts cold
            bundle = open_version(work.project, last.version)
            return WarmStart(bundle.trials, bundle.metadata.preprocessing.encoder.features)
    return WarmStart()


def _listed(params: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {figure(value, 3) if isinstance(value, float) else value}" for name, value in params.items()
    )
