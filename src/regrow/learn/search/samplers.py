"""The tuners. Each is a function of the trials so far, so a search can resume from its log."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence

import hyperopt
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.search_space import Choice, Space, active, units_of, values_at
from regrow.learn.settings import TunerName
from regrow.score.documents import Trial, best_first

Tuner = Callable[[Space, Sequence[Trial], np.random.Generator], Params | None]
"""Proposes hyperparameters that have not been tried, or None if there are no more."""

_RANDOM_FIRST = 4
_GP_MEMORY = 150


def random_search(space: Space, history: Sequence[Trial], random: np.random.Generator) -> Params | None:
    return _first_new((values_at(space, random.random(len(space))) for _ in range(200)), history)


def grid(space: Space, history: Sequence[Trial], random: np.random.Generator) -> Params | None:
    points = itertools.product(*(dimension.levels() for dimension in space.values()))
    return _first_new((active(dict(zip(space, point, strict=True))) for point in points), history)


def greedy(space: Space, history: Sequence[Trial], random: np.random.Generator) -> Params | None:
    """One parameter at a time, in the order of the space, until no single change helps."""
    best = {name: dimension.levels()[len(dimension.levels()) // 2] for name, dimension in space.items()}
    ranked = [trial.params for trial in best_first(history)]
    for trial in best_first(trial for trial in history if trial.origin != "greedy")[:1]:
        best |= trial.params
    for _ in range(len(history) + 1):
        for name, dimension in space.items():
            line = [active(best | {name: level}) for level in dimension.levels()]
            if (new := _first_new(line, history)) is not None:
                return new
            best |= next((params for params in ranked if params in line or params == active(best)), {})
        if not ranked or active(best) == ranked[0]:
            break
    return None


def tpe(space: Space, history: Sequence[Trial], random: np.random.Generator) -> Params | None:
    """hyperopt's tree-structured Parzen estimator."""
    if len(history) < _RANDOM_FIRST:
        return random_search(space, history, random)
    sizes = {name: len(choice.options) for name, choice in space.items() if isinstance(choice, Choice)}
    labelled = {
        name: hyperopt.hp.randint(name, sizes[name]) if name in sizes else hyperopt.hp.uniform(name, 0, 1)
        for name in space
    }
    domain, known = hyperopt.Domain(lambda point: None, labelled), hyperopt.Trials()
    for number, (trial, loss) in enumerate(zip(history, _ranks(history), strict=True)):
        units = dict(zip(space, units_of(space, trial.params), strict=True))
        point = units | {name: int(units[name] * size) for name, size in sizes.items()}
        values = {name: [point[name]] if name in trial.params else [] for name in space}
        numbers = {name: [number] * len(values[name]) for name in space}
        misc = {"tid": number, "cmd": domain.cmd, "workdir": None, "idxs": numbers, "vals": values}
        [document] = known.new_trial_docs([number], [None], [{"status": "ok", "loss": loss}], [misc])
        known.insert_trial_doc(document | {"state": hyperopt.JOB_STATE_DONE})
    known.refresh()
    [asked] = hyperopt.tpe.suggest(
        [len(history)], domain, known, int(random.integers(2**31)), n_startup_jobs=0, gamma=0.5, verbose=False
    )
    found = {name: values[0] for name, values in asked["misc"]["vals"].items()}
    chosen = [(found[name] + 0.5) / sizes[name] if name in sizes else found[name] for name in space]
    return _first_new([values_at(space, chosen)], history) or random_search(space, history, random)


def gaussian_process(space: Space, history: Sequence[Trial], random: np.random.Generator) -> Params | None:
    """The candidate with the best confidence bound under a Gaussian process."""
    if len(history) < _RANDOM_FIRST:
        return random_search(space, history, random)
    ranks = _ranks(history)
    remembered = np.argsort(ranks)[:_GP_MEMORY]
    points = np.array([units_of(space, history[index].params) for index in remembered])
    model = GaussianProcessRegressor(Matern(0.5, (0.1, 10), nu=2.5) + WhiteKernel(0.05), normalize_y=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(points, ranks[remembered])
    nearby = np.clip(points[0] + random.normal(0, 0.15, (250, len(space))), 0, 1)
    candidates = np.vstack([random.random((250, len(space))), nearby])
    mean, deviation = model.predict(candidates, return_std=True)
    ranked = candidates[np.argsort(mean - 2 * deviation)]
    return _first_new((values_at(space, point) for point in ranked), history)


def _ranks(history: Sequence[Trial]) -> np.ndarray:
    """Each trial's rank, with 0 for the best. A pruned trial has no loss, but it has a rank."""
    ranks = {id(trial): index for index, trial in enumerate(best_first(history))}
    return np.array([ranks.get(id(trial), len(ranks)) for trial in history], float)


def _first_new(candidates: Iterable[Params], history: Sequence[Trial]) -> Params | None:
    tried = [trial.params for trial in history]
    return next((params for params in candidates if params not in tried), None)


TUNERS: dict[TunerName, Tuner] = {
    "tpe": tpe,
    "random": random_search,
    "grid": grid,
    "greedy": greedy,
    "gp": gaussian_process,
}
