"""Choosing the trials whose models are averaged in the final model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regrow.learn.validation.cross_validation import CrossValidation, CVResult

ROUNDS_GROWTH, LEAVES_GROWTH = 0.3, 0.2
"""The best numbers of rounds and of leaves grow with these powers of the number of rows."""
_STEPS = 9
_EQUALS, _EQUAL_ERRORS, _EQUALS_SHARE = 7, 1.5, 0.6
_SMALL_NODES = 30_000
"""Below this size, a smaller model is never worth a higher loss."""
_WITHIN_NOISE = 0.001
"""The largest relative rise in loss that is accepted for a smaller model, however noisy the folds are."""


@dataclass(frozen=True)
class Blend:
    weights: dict[CVResult, float]
    predictions: np.ndarray
    loss: float

    @property
    def nodes(self) -> int:
        return sum(result.nodes for result in self.weights)


def choose_blend(cv: CrossValidation, results: Sequence[CVResult], growth: float, seconds: float) -> Blend:
    """Adds members greedily while they fit (Caruana et al.), then takes the smallest within noise.

    The final fit has these `seconds`, and `growth` times as many rows as a fold.
    """
    problem, noise, growth = cv.problem, cv.validation.noise, max(growth, 1)
    max_nodes, seconds = problem.settings.node_limit / growth**ROUNDS_GROWTH, seconds / growth / 1.5
    params = {result: problem.params(result.searched) for result in results}
    scales = {result: problem.scale(params[result]) for result in results}
    raw = {result: scales[result].raw(result.predictions) for result in results}

    def link(result: CVResult) -> tuple[object, ...]:
        """Raw scores can be added only if they have the same link."""
        own = params[result]
        return scales[result].log_link, own.get("sigmoid", 1), own.get("reg_sqrt", False)

    def blend(members: list[CVResult]) -> Blend:
        predictions = scales[members[0]].predictions(np.mean([raw[result] for result in members], axis=0))
        weights = {result: count / len(members) for result, count in Counter(members).most_common()}
        return Blend(weights, predictions, cv.validation.loss(predictions))

    def fits(members: set[CVResult], share: float = 1) -> bool:
        size, time = sum(result.nodes for result in members), sum(result.seconds for result in members)
        return len(set(map(link, members))) == 1 and size <= share * max_nodes and time <= share * seconds

    leader, *others = sorted(results, key=lambda result: result.loss)
    members, may_blend = [leader], not problem.is_given("num_iterations")
    # The folds cannot rank trials that differ only by noise, and their mean beats the luckiest of them.
    for result in others[: _EQUALS * may_blend]:
        is_equal = result.loss - leader.loss <= _EQUAL_ERRORS * noise(result.predictions, leader.predictions)
        if is_equal and fits({*members, result}, _EQUALS_SHARE):
            members.append(result)
    options = [blend(members)]
    for _ in range(_STEPS * may_blend):
        wider = {result: blend([*members, result]) for result in results if fits({*members, result})}
        if wider:
            members.append(min(wider, key=lambda result: wider[result].loss))
            options.append(wider[members[-1]])
    best = min(options, key=lambda option: option.loss)
    near = [option for option in options if option.loss <= best.loss * (1 + _WITHIN_NOISE)]
    near.sort(key=lambda option: (max(option.nodes, _SMALL_NODES), option.loss))
    return next(each for each in near if each.loss - best.loss <= noise(each.predictions, best.predictions))
