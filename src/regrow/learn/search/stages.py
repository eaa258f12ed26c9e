"""The steps between the baselines and the final fit, and the deadline of each."""

import math
from functools import partial

import numpy as np

from regrow.learn.features.generation import arithmetic, crosses, linear_score, triples
from regrow.learn.features.matching import matches
from regrow.learn.features.selection import Selector
from regrow.learn.final.blending import ROUNDS_GROWTH
from regrow.learn.lgbm.matrix import Features
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import Problem
from regrow.learn.sample_sizes import FINAL_SHARE, SampleSizes, sample_or_all, screening_sample
from regrow.learn.search.loop import Search
from regrow.learn.search.warm_start import WarmStart
from regrow.learn.validation.cross_validation import Stopped
from regrow.learn.validation.incumbent import Incumbent

# Shares of the budget.
_SELECT_SHARE, _SWEEP_SHARE = 0.04, 0.25
_MIN_FINAL_SHARE, _TIGHT_FINAL_SHARE = 0.3, 0.7
# Shares of the time that is left for the search.
_DOUBTFUL_SHARE, _SMALL_SAMPLE_SHARE = 0.3, 0.4
_LINK_SHARE, _FEATURES_SHARE, _MORE_FEATURES_SHARE = 0.4, 0.8, 0.6

_FINAL_FITS = 6
"""What a blend, or a slower learning rate, costs compared with the model of one trial."""
_MAX_GROWTH, _TRIALS_AFTER_GROWTH = 4, 3
_MUCH_NARROWER, _FEW_TRIALS = 0.6, 3
_MIN_AMOUNTS, _WIDE_SPREAD = 100, 0.4
_LOG_LINK = {"objective": "tweedie", "tweedie_variance_power": 1.4}
GENERATORS = {
    "arithmetic": arithmetic,
    "linear": linear_score,
    "matches": matches,
    "triples": triples,
    "crosses": crosses,
}
"""In order, in case time runs out."""


class Tuning:
    """Call `tune`, then `select`. The deadlines move with the cost of the best model so far."""

    incumbent: Incumbent

    def __init__(self, sizes: SampleSizes, search: Search, selector: Selector, warm_start: WarmStart) -> None:
        self.sizes, self.losses = sizes, dict[str, float]()
        self.search, self._selector, self._warm_start = search, selector, warm_start
        self._settings, self._budget = sizes.problem.settings, sizes.problem.budget

    @property
    def was_cut_short(self) -> bool:
        return len(self.search.trials) < _FEW_TRIALS and not self.incumbent.has_time(self._search_deadline())

    def tune(self) -> None:
        started, (searched, origin), sizes = self._budget.spent, self.search.first(), self.sizes
        self._start_on_sample(sizes.problem, sizes.features, sizes.first_search_rows, searched, math.inf)
        if self._settings.selection == "auto":
            self._drop_noise()
        if self._try_log_link():
            self.losses["link"] = self.incumbent.best.loss
        if self._settings.learn_features and self._try_generated_features():
            self.losses["features"] = self.incumbent.best.loss
        self.search.begin(self.incumbent, origin, started)
        while self.sizes.max_search_rows > 2 * len(self.incumbent.cv.dataset):
            self.search.run(self.incumbent, partial(float, self._part_way(_SMALL_SAMPLE_SHARE)))
            if not self._grow_sample():
                break
        self.search.run(self.incumbent, self._search_deadline)
        self.losses["tuned"] = self.incumbent.best.loss

    def select(self) -> None:
        method, deadline = self._settings.selection, self._budget.seconds - self._final_seconds()
        if method == "auto":
            self._selector.drop_unimportant(self.incumbent, deadline)
        elif method != "none":
            self._selector.sweep(self.incumbent, method, deadline)
        self.losses["selected"] = self.incumbent.best.loss

    def _drop_noise(self) -> None:
        sizes, incumbent = self.sizes, self.incumbent
        rows = screening_sample(sizes.problem, sizes.features, sizes.dataset)
        if not self._selector.drop_noise(incumbent, rows, self._search_deadline()):
            return
        self.losses["screened"] = incumbent.best.loss
        if len(incumbent.features) < _MUCH_NARROWER * len(sizes.features) and not self._settings.trials:
            self.sizes = SampleSizes(sizes.problem, incumbent.features, sizes.dataset, sizes.train_share)
            self._resample(self.sizes.first_search_rows)
        self._selector.drop_doubtful(self.incumbent, self._part_way(_DOUBTFUL_SHARE))

    def _try_log_link(self) -> bool:
        """It suits amounts and counts with a long upper tail."""
        incumbent, problem, target = self.incumbent, self.sizes.problem, self.sizes.dataset.target
        if not problem.may_choose_link or problem.unit.offset or target.min() < 0:
            return False
        is_wide = np.count_nonzero(target) >= _MIN_AMOUNTS and target.std() > _WIDE_SPREAD * target.mean()
        if not is_wide or not incumbent.has_time(self._part_way(_LINK_SHARE)):
            return False
        return incumbent.adopt_if_better(incumbent.attempt_params(_LOG_LINK, self._search_deadline()))

    def _try_generated_features(self) -> bool:
        """The last run's features are tried first, and then new ones get less time."""
        incumbent, deadline, adopted = self.incumbent, self._part_way(_FEATURES_SHARE), False
        if self._warm_start.features:
            if not self._settings.monotone:
                features = self._warm_start.features_from(incumbent.features, self.sizes.problem.outputs)
                # No deadline: a challenger that lacks what the champion lives on would only be rejected.
                adopted = incumbent.adopt_if_better(incumbent.attempt(features, math.inf))
            deadline = self._part_way(_MORE_FEATURES_SHARE)
        # Without a time limit, the number of trials says how much effort the user wants.
        for generate in self._warm_start.in_turn(list(GENERATORS.values()))[: self._settings.trials]:
            if not incumbent.has_time(deadline):
                break
            features = tuple(dict.fromkeys(generate(incumbent, (self._budget.spent + deadline) / 2)))
            adopted |= incumbent.adopt_if_better(incumbent.attempt_better(features, self._search_deadline()))
        return adopted

    def _grow_sample(self) -> bool:
        """Moves to a larger sample, if there is time for a few trials on it."""
        started, rows = self._budget.spent, len(self.incumbent.cv.dataset)
        trials = (self._search_deadline() - started) / (1.5 * self.incumbent.best.seconds)
        growth = min(trials / _TRIALS_AFTER_GROWTH, _MAX_GROWTH)
        if growth < 2 or not self._resample(min(int(growth * rows), self.sizes.max_search_rows)):
            return False
        self.search.begin(self.incumbent, "grown", started)
        return True

    def _resample(self, rows: int) -> bool:
        """Scores the best model so far on another sample. False if the deadline comes first."""
        cv, best = self.incumbent.cv, self.incumbent.best
        try:
            self._start_on_sample(cv.problem, cv.features, rows, best.searched, self._search_deadline())
        except Stopped:
            return False
        return True

    def _start_on_sample(
        self, problem: Problem, features: Features, rows: int, searched: Params, deadline: float
    ) -> None:
        dataset, seconds = sample_or_all(problem, self.sizes.dataset, rows), self.sizes.row_seconds
        self.incumbent = Incumbent(
            problem, features, dataset, searched, row_seconds=seconds, deadline=deadline
        )
        self.losses = {"start": self.incumbent.best.loss}  # Losses on different samples cannot be compared.

    def _search_deadline(self) -> float:
        selecting = _SELECT_SHARE if self._settings.selection in ("auto", "none") else _SWEEP_SHARE
        return self._budget.seconds * (1 - selecting) - self._final_seconds()

    def _part_way(self, share: float) -> float:
        """The deadline that allows this share of the time that is left for the search."""
        return self._budget.spent + share * (self._search_deadline() - self._budget.spent)

    def _final_seconds(self) -> float:
        """The time to keep for the final fit and the refit."""
        if self._settings.trials:
            return 0
        sizes, cv, best = self.sizes, self.incumbent.cv, self.incumbent.best
        growth = sizes.final_rows / cv.training_rows
        fits = min(_FINAL_FITS * growth**ROUNDS_GROWTH, self._settings.node_limit / best.nodes)
        seconds = fits * best.seconds * growth + 2 * sizes.binning * sizes.final_rows
        share = seconds / sizes.train_share / self._budget.seconds
        # If time stops even the best trial early, further trials would all be stopped too.
        is_tight = self.search.results and not best.converged and best.seconds > cv.fold_seconds
        limit = _TIGHT_FINAL_SHARE if is_tight else FINAL_SHARE
        return min(max(share, _MIN_FINAL_SHARE), limit) * self._budget.seconds
