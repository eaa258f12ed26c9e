"""The charts that take more training: learning and validation curves, and null importances."""

import logging
import math

import numpy as np
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import make_folds, sample
from regrow.evaluate.metrics import Metric
from regrow.learn.features.selection import Selector
from regrow.learn.final.fitting import MemberPlan, fit
from regrow.learn.lgbm.parameters import Params, under_main_names
from regrow.learn.problem import make_problem
from regrow.learn.settings import LearnSettings
from regrow.learn.validation.incumbent import Incumbent
from regrow.report.stats.fact_types import Curve, Studies
from regrow.score.documents import LearnSummary, Selection
from regrow.score.scorer import Preprocessing, Scorer

log = logging.getLogger(__name__)

_MOST_ROWS, _MOST_CELLS = 50_000, 2_000_000
_MOST_ROUNDS, _FASTEST_RATE = 150, 0.25
_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_LEAVES = (2, 4, 8, 16, 32, 64, 128, 256)
_FEWEST_ROWS = 20


class Study:
    """Trains with the version's features and main hyperparameters. Many rounds become fewer, at a higher rate."""

    def __init__(
        self,
        dataset: Dataset,
        preprocessing: Preprocessing,
        summary: LearnSummary,
        settings: LearnSettings,
        metric: Metric,
    ) -> None:
        rows = min(_MOST_ROWS, _MOST_CELLS // len(preprocessing.encoder.features))
        dataset = sample(dataset.without_zero_weights(), rows, settings.seed)
        self._dataset, self._preprocessing = dataset, preprocessing
        rate, rounds = summary.params["learning_rate"], summary.members[0].rounds
        self._rounds = min(rounds, _MOST_ROUNDS)
        faster = {"learning_rate": max(rate, min(rate * rounds / self._rounds, _FASTEST_RATE))}
        self._params = summary.params | faster
        fixed = {"objective": summary.params["objective"]} | under_main_names(settings.params)
        fixed |= faster | {"num_iterations": self._rounds}
        # With `trials` set the clock decides nothing, and no size limit may cut a curve short.
        settings = structs.replace(settings, params=fixed, space={}, folds=None, trials=1, max_nodes=2**30)
        self._problem = make_problem(dataset, settings, metric, level=preprocessing.level)
        self._training, self._validation = map(dataset.take, make_folds(dataset, settings.seed)[0])

    def run(self) -> Studies:
        curves = self._learning_curve(), self._validation_curve()
        return Studies(len(self._dataset), *curves, self._null_importances())

    def _learning_curve(self) -> Curve:
        log.info("Training for the learning curve")
        sizes = {max(round(share * len(self._training)), _FEWEST_ROWS) for share in _SHARES}
        samples = {len(rows): rows for size in sorted(sizes) if len(rows := sample(self._training, size, 0))}
        losses = [self._losses(rows, self._params) for rows in samples.values()]
        training, validation = zip(*losses, strict=True)
        return Curve("training rows", tuple(samples), training, validation)

    def _validation_curve(self) -> Curve:
        log.info("Training for the validation curve")
        chosen = self._params["num_leaves"]
        leaves = sorted({chosen, *(size for size in _LEAVES if chosen / 16 <= size <= max(4 * chosen, 32))})
        losses = [self._losses(self._training, self._params | {"num_leaves": size}) for size in leaves]
        training, validation = zip(*losses, strict=True)
        return Curve("num_leaves", tuple(leaves), training, validation, chosen)

    def _null_importances(self) -> Selection:
        log.info("Training on shuffled targets")
        problem, encoder = self._problem, self._preprocessing.encoder
        searched = {name: value for name, value in self._params.items() if name != "seed"}
        incumbent = Incumbent(problem, encoder.features, self._dataset, searched, row_seconds=math.inf)
        selector = Selector(list(encoder.inputs), problem.settings.seed)
        selector.sweep(incumbent, "null", math.inf)
        return selector.selection(incumbent.features)

    def _losses(self, training: Dataset, params: Params) -> tuple[float | None, float | None]:
        """The training loss and the validation loss."""
        problem = self._problem
        member = MemberPlan(params, 1, self._rounds * params["learning_rate"], self._rounds, 1, 1)
        fitted = fit(problem, self._preprocessing.encoder.features, training, [member], math.inf)
        scorer = Scorer(fitted.text, structs.replace(self._preprocessing, encoder=fitted.encoder))

        def loss(rows: Dataset) -> float | None:
            predictions = problem.metric.thresholded(
                scorer.predict(rows.columns, problem.threads), scorer.preprocessing.threshold
            )
            score = problem.metric(rows.target, predictions, rows.weights, rows.groups)
            return problem.metric.loss(score) if np.isfinite(score) else None

        return loss(training), loss(self._validation)
