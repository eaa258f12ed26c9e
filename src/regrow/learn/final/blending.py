"""Choosing the configurations that make up the final model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regrow.learn.lgbm.parameters import link
from regrow.learn.search.cross_validation import CrossValidation, Outcome

_STEPS = 9
_EQUALS, _EQUAL_ERRORS, _EQUALS_SHARE = 5, 1.5, 0.6
_SMALL_NODES = 30_000
"""Below this size, nothing is given up for a smaller model."""
_WITHIN_NOISE = 0.001
"""The most, relative to the loss, that is given up for a smaller model, however noisy the folds."""


@dataclass(frozen=True)
class Blend:
    weights: dict[Outcome, float]
    predictions: np.ndarray
    loss: float

    @property
    def nodes(self) -> int:
        return sum(outcome.nodes for outcome in self.weights)


def choose_blend(cv: CrossValidation, outcomes: Sequence[Outcome], max_nodes: float, seconds: float) -> Blend:
    """Adds members greedily while they fit (Caruana et al.), then takes the smallest within noise."""
    problem = cv.problem
    scales = {outcome: problem.scale(problem.params(outcome.searched)) for outcome in outcomes}
    raw = {outcome: scales[outcome].raw(outcome.predictions) for outcome in outcomes}
    links = {outcome: link(problem.params(outcome.searched)) for outcome in outcomes}

    def blend(members: list[Outcome]) -> Blend:
        predictions = scales[members[0]].predictions(np.mean([raw[one] for one in members], axis=0))
        weights = {one: count / len(members) for one, count in Counter(members).most_common()}
        return Blend(weights, predictions, cv.validation.loss(predictions))

    def fits(members: set[Outcome], share: float = 1) -> bool:
        size, time = sum(one.nodes for one in members), sum(one.seconds for one in members)
        return (
            len({links[one] for one in members}) == 1
            and size <= share * max_nodes
            and time <= share * seconds
        )

    leader, *others = sorted(outcomes, key=lambda one: one.loss)
    members, blends = [leader], not problem.is_given("num_iterations")
    # The folds cannot rank trials that lie within their noise, and the mean of those beats the luckiest.
    for one in others[: _EQUALS * blends]:
        is_equal = one.loss - leader.loss <= _EQUAL_ERRORS * cv.validation.noise(
            one.predictions, leader.predictions
        )
        if is_equal and fits({*members, one}, _EQUALS_SHARE):
            members.append(one)
    options = [blend(members)]
    for _ in range(_STEPS * blends):
        wider = {one: blend([*members, one]) for one in outcomes if fits({*members, one})}
        if wider:
            members.append(min(wider, key=lambda one: wider[one].loss))
            options.append(wider[members[-1]])
    best = min(options, key=lambda one: one.loss)
    near = sorted(
        (one for one in options if one.loss <= best.loss * (1 + _WITHIN_NOISE)),
        key=lambda one: (max(one.nodes, _SMALL_NODES), one.loss),
    )
    return next(
        one for one in near if one.loss - best.loss <= cv.validation.noise(one.predictions, best.predictions)
    )
