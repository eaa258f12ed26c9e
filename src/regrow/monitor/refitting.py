"""Many models from one search, all of one size, so that only their rows tell them apart."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.learn.final.fitting import fit
from regrow.learn.learner import Learner
from regrow.score.scorer import Scorer

_FEWEST_ROUNDS, _FASTEST_RATE = 60, 0.25
_BOOSTING_SHARE = 0.6
_TIMED_ROWS, _FEWEST_ROWS = 60_000, 20_000


class Refitter(Learner):
    """Call `prepare`, then `fit_on` for each set of rows."""

    most_rows: int
    """Larger sets are sampled down to this."""

    def prepare(self, sizes: Sequence[int], largest: Dataset, deadline: float) -> None:
        """Search, then settle a model small enough to fit on sets of these sizes by the deadline.

        `largest` is one of the sets. It is only timed.
        """
        self.tune()
        self.select()
        self.train()
        self.most_rows = max(sizes)
        self._course = best = max(self._fitted.courses, key=lambda course: course.weight)
        if math.isinf(deadline):
            return
        if not self._problem.rate_is_fixed(best.params):
            round_seconds = best.seconds / best.rounds / self._rows * sum(sizes)
            affordable = _BOOSTING_SHARE * (deadline - time.perf_counter()) / round_seconds
            rounds = min(best.rounds, math.ceil(max(affordable, _FEWEST_ROUNDS)))
            rate = min(best.distance / rounds, max(_FASTEST_RATE, best.params["learning_rate"]))
            params = best.params | {"learning_rate": rate}
            self._course = replace(best, params=params, rounds=rounds, distance=rate * rounds)
        some, started = sample(largest, _TIMED_ROWS, 0), time.perf_counter()
        self.fit_on(some)
        rows = len(some) * (deadline - time.perf_counter()) / (time.perf_counter() - started)
        caps = np.linspace(_FEWEST_ROWS, max(self.most_rows, _FEWEST_ROWS), 200).astype(int)
        fitting = caps[np.minimum.outer(caps, sizes).sum(axis=1) <= rows]
        self.most_rows = min(self.most_rows, int(fitting.max(initial=_FEWEST_ROWS)))

    @property
    def rounds(self) -> int:
        return self._course.rounds

    def fit_on(self, dataset: Dataset) -> Scorer:
        problem = self._problem
        with self._stage("refit"):
            some = sample(dataset, self.most_rows, problem.settings.seed)
            return self._scorer(
                fit(problem, self._tuning.incumbent.cv.plan, some, [self._course], math.inf, self._shift)
            )
