"""The stages from a snapshot to a trained model. Those that learn share one time budget."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from regrow.checks.leaks import Leak, find_leaks
from regrow.datasets.from_rows import require_enough_rows
from regrow.errors import RegrowError
from regrow.evaluate.constant import best_constant
from regrow.evaluate.random_split import random_split_warning
from regrow.figures import count, figure
from regrow.learn.history_baselines import history_baselines
from regrow.learn.search.warm_start import WarmStart
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.history import advice
from regrow.pipeline.retrain.results import Baselines, Selected, Split, Trained, Tuned
from regrow.pipeline.retrain.screening import screened_plan, small_model
from regrow.score.documents import Trial, best_first
from regrow.score.model import Model
from regrow.score.scorer import Scorer
from regrow.spec.role_drafting import require_gap
from regrow.spec.settings import digest_of
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.trial_log import SearchLog
from regrow.storage.registry.versions import open_version
from regrow.storage.store.snapshot import Snapshot
from regrow.storage.store.snapshot_history import require_events

if TYPE_CHECKING:
    from regrow.learn.initial_model import InitialModel
    from regrow.learn.learner import Learner

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 3
_SET_GAP = (
    'In regrow.toml, set label_delay to how long a label takes to be final, such as "90d" for "leaves within 90 '
    'days", or to 0 if it is known at once. For a forecast, set horizon to how far ahead it is made.'
)


def settings_for(project: Project, budget: float | None, threads: int | None) -> LearnSettings:
    """The spec's [learn], with this run's options in place of its own."""
    given = {"budget": budget, "threads": threads}
    return structs.replace(
        project.learning, **{key: value for key, value in given.items() if value is not None}
    )


def split_snapshot(
    project: Project, snapshot: Snapshot, threads: int | None, leaks: Sequence[Leak] | None = None
) -> Split:
    """Pass `leaks` if these rows have been searched for leaks already."""
    dataset = snapshot.dataset
    require_enough_rows(dataset.task, dataset.target, dataset.groups, "The store", snapshot.immature)
    require_gap(dataset, project.schema, _SET_GAP)
    if dataset.history and dataset.times is not None:
        require_events(project.schema, dataset.history.history.sources, dataset.times, dataset.history.rows)
    snapshot, plan = screened_plan(project, snapshot, threads)
    dataset = snapshot.dataset
    training = dataset.take(plan.training)
    warnings = tuple(
        f"{leak.reason} If it is not known when you predict, add it to drop."
        for leak in (find_leaks(training) if leaks is None else leaks)
        if leak.column in training.columns.column_names
        and leak.column not in (project.schema.time, *project.schema.entities, *project.schema.history)
    )
    if flattering := random_split_warning(training, partial(small_model, threads=threads)):
        warnings += (flattering,)
    return Split(
        snapshot,
        plan,
        training,
        dataset.take(plan.holdout),
        warnings=warnings,
        notes=advice(project, dataset),
    )


def fit_baselines(project: Project, settings: LearnSettings, split: Split, **workers: Any) -> Baselines:
    """`workers` are the learner's options for a cluster."""
    from regrow.learn.learner import Learner  # it loads LightGBM, which `serve` does without

    snapshot, plan = split.snapshot, split.plan
    trial_log = SearchLog(
        project,
        digest_of([snapshot.fingerprint, snapshot.name.spec, plan.training.tobytes(), *_chosen(split)]),
    )
    if resumed := trial_log.resume():
        log.info("Resuming an interrupted search from its %s", count(len(resumed), "trial"))
    initial_model, note = _initial_model(project, settings, split)
    learner = Learner(
        split.training,
        settings,
        project.metric,
        initial_model=initial_model,
        history=split.history,
        final_rows=len(plan.refit),
        warm_start=_warm_start(project),
        resumed=resumed,
        **workers,
    )
    log.info("Scoring the baselines")
    predictions = {name: predict(split.holdout.columns) for name, predict in learner.baselines().items()}
    if project.schema.has_gap:
        constant = best_constant(project.metric, split.training)
        predictions |= history_baselines(
            project.metric, snapshot.dataset, plan.training, plan.holdout, constant
        )
    return Baselines(learner, trial_log, predictions, notes=(note,) if note else ())


def tune(settings: LearnSettings, baselines: Baselines, show_progress: Callable[[float], object]) -> Tuned:
    """Each trial is saved as it ends. Now and then, `show_progress` gets the share of the budget that is used."""
    learner, shown_at = baselines.learner, time.monotonic()

    def on_trial(trial: Trial) -> None:
        nonlocal shown_at
        baselines.trial_log.append(trial)
        if time.monotonic() - shown_at < _PROGRESS_SECONDS:
            return
        shown_at, trials = time.monotonic(), learner.trials
        share = len(trials) / settings.trials if settings.trials else learner.spent / settings.budget
        show_progress(min(share, 1))
        best = "".join(f", best loss {figure(best.loss or 0)}" for best in best_first(trials)[:1])
        line = f"  {count(len(trials), 'trial')}{best}, {share:.0%} of the budget"
        log.info("%s", line, extra={"progress": True})

    if settings.trials:
        log.info("Tuning, for %s", count(settings.trials, "trial"))
    else:
        log.info("Tuning, within a budget of %g s", settings.budget)
    learner.tune(on_trial)
    return Tuned(learner)


def select_features(tuned: Tuned) -> Selected:
    return Selected(tuned.learner, tuned.learner.select())


def train(settings: LearnSettings, split: Split, selected: Selected) -> Trained:
    log.info("Training")
    return _checked(settings, split, selected.learner, selected.learner.train(), split.plan.training)


def train_as_champion(settings: LearnSettings, split: Split, trained: Trained) -> Trained:
    """The champion's recipe on today's training rows, so that a search that went wrong does not leave it stale."""
    champion = split.plan.champion
    assert champion and champion.bundle.evaluation
    log.info("Training with the features and hyperparameters of %s", champion.name)
    summary, then = champion.bundle.evaluation.learning, champion.bundle.metadata.preprocessing
    again = _checked(settings, split, trained.learner, trained.learner.train_as(summary, then), trained.rows)
    note = f"The tuned model lost on the holdout, so this one has the features and hyperparameters of {champion.name}."
    return structs.replace(again, notes=(note,), has_champions_recipe=True)


def refit(settings: LearnSettings, split: Split, trained: Trained) -> Trained:
    """Train a winner on the holdout too, unless that takes it far from the model that was evaluated."""
    from regrow.learn.final.checks import refit_holds

    dataset, rows, holdout = split.snapshot.dataset, split.plan.refit, split.holdout
    log.info("Refitting on all %s", count(len(rows), "row"))
    why_not = "could not grow as large as the evaluated model in its time"
    if scorer := trained.learner.refit(dataset if len(rows) == len(dataset) else dataset.take(rows)):
        refitted = _checked(settings, split, trained.learner, scorer, rows)
        if refit_holds(holdout.task, trained.predictions, refitted.predictions, holdout.target):
            return structs.replace(refitted, predictions=trained.predictions, notes=trained.notes)
        why_not = "differed too much from the evaluated model"
    return structs.replace(
        trained,
        notes=(
            *trained.notes,
            f"The refit {why_not}, so the evaluated one is kept.",
        ),
    )


def _chosen(split: Split) -> list[object]:
    """Trials on other history features cannot be resumed."""
    history = split.history
    return [sorted(history.features), sorted(history.unused), history.level] if history.features else []


def _checked(
    settings: LearnSettings, split: Split, learner: Learner, scorer: Scorer, rows: np.ndarray
) -> Trained:
    from regrow.learn.final.checks import verified

    scorer, disagreement = verified(scorer, split.snapshot.dataset.columns)
    predictions = scorer.predict(split.holdout.columns, settings.threads)
    warning = f"{disagreement} LightGBM itself will score this version, more slowly. Please report this."
    return Trained(
        learner, scorer, rows, predictions, not disagreement, warnings=(warning,) if disagreement else ()
    )


def _initial_model(
    project: Project, settings: LearnSettings, split: Split
) -> tuple[InitialModel | None, str | None]:
    """The champion, if this retrain can add trees to it, and a note that says whether it does."""
    from regrow.learn.initial_model import InitialModel

    if not settings.continue_training or split.plan.champion_name is None:
        return None, None
    champion = split.plan.champion
    if champion is None or champion.class_order or split.plan.champion_is_ahead or not split.plan.new_rows:
        return (
            None,
            "Training started over, since the spec or the stored rows no longer continue the champion's.",
        )
    metadata = champion.bundle.metadata
    then, now = metadata.schema.all_types(), project.schema.all_types()
    model = InitialModel(
        Model.from_bundle(champion.bundle).scorer, split.snapshot.row_ids[champion.trained_on]
    )
    retyped = any(then[name] != now.get(name, "number") for name in metadata.preprocessing.encoder.inputs)
    if (
        why_not := "a column's type has changed"
        if retyped
        else model.obstacle(split.training, settings, project.metric)
    ):
        return None, f"Training started over instead of continuing {champion.name}: {why_not}."
    return model, f"Trees were added to {champion.name}, learned from the rows that are new to it."


def _warm_start(project: Project) -> WarmStart | None:
    """From the last version or, if that was worse, from the champion."""
    registry = read_registry(project)
    if last := registry.last_trained:
        with suppress(RegrowError):  # pruned or damaged: the search just starts cold
            bundle = open_version(
                project,
                registry.champion if last.decision == "rejected" and registry.champion else last.version,
            )
            return WarmStart(
                bundle.trials, bundle.metadata.preprocessing.encoder.features, int(bundle.version[1:])
            )
    return None
