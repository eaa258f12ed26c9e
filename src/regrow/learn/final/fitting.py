"""The final fit. It adjusts the learning rate so that it ends on time and within `max_nodes`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.boosting import Booster, BoostingRun, Model, bin_rows
from regrow.learn.final.blending import LEAVES_GROWTH, ROUNDS_GROWTH, Blend
from regrow.learn.final.model_text import model_text
from regrow.learn.lgbm.matrix import Features
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import MIN_ROUNDS, Problem
from regrow.learn.validation.cross_validation import CrossValidation, CVResult
from regrow.tables.schema.encoding import Encoder

_UNCONVERGED_FACTOR, _UNCONVERGED_DISTANCE = 1.5, 4
_MIN_RATE, _MAX_RATE = 0.015, 0.25
_MAX_SLOWING, _MAX_ROUNDS = 6, 2000
_WRITING_SHARE = 0.07
"""The share of the time that goes to writing the trees as text."""


@dataclass(frozen=True)
class MemberPlan:
    """How one member of the blend will be boosted, or was boosted."""

    params: Params
    weight: float
    distance: float
    """Rounds times learning rate. A lower rate with more rounds goes the same distance, and scores a little better."""
    rounds: int
    nodes: float
    seconds: float
    """Before the fit, `nodes` and `seconds` are estimates that set this member's share of the size and the time."""


@dataclass(frozen=True)
class Fitted:
    text: str
    encoder: Encoder
    members: list[MemberPlan]
    rows: int
    gains: np.ndarray
    splits: np.ndarray
    ran_out_of_time: bool = False
    """Whether the deadline stopped a member before half of its distance."""
    notes: tuple[str, ...] = ()

    @property
    def rounds(self) -> int:
        return sum(member.rounds for member in self.members)

    @property
    def nodes(self) -> int:
        return int(sum(member.nodes for member in self.members))


Fit = Callable[[Problem, Features, Dataset, Sequence[MemberPlan], float], Fitted]
"""`fit`, or a function that does the same on a cluster."""


def plan_members(problem: Problem, blend: Blend, growth: float, trials: int) -> list[MemberPlan]:
    """The fit has `growth` times as many rows as a fold had, and more rows support a larger model."""
    members, is_counted = [], bool(problem.settings.trials)
    has_room = blend.nodes * growth ** (ROUNDS_GROWTH + LEAVES_GROWTH) < problem.settings.node_limit
    # A blend is already smooth, and a short search should stay short.
    slowing = min(_MAX_SLOWING / len(blend.weights) ** 0.25, trials / 2 if is_counted else math.inf)
    for index, (result, weight) in enumerate(blend.weights.items()):
        params = {"seed": problem.settings.seed + index} | problem.params(result.searched)
        rate, rounds = params["learning_rate"], float(result.rounds)
        if not problem.is_given("num_iterations") and params.get("boosting") not in ("dart", "rf"):
            rounds *= max(growth, 1) ** ROUNDS_GROWTH
            if not result.converged:
                rounds = min(max(rounds * _UNCONVERGED_FACTOR, _UNCONVERGED_DISTANCE / rate), _MAX_ROUNDS)
        if growth > 2 and has_room and result.converged and not problem.is_given("num_leaves"):
            params["num_leaves"] = round(params["num_leaves"] * growth**LEAVES_GROWTH)
        distance = rate * rounds
        if not problem.rate_is_fixed(params):
            params["learning_rate"] = min(rate, max(rate / min(slowing, _MAX_ROUNDS / rounds), _MIN_RATE))
            distance *= (rate / params["learning_rate"]) ** 0.08  # A lower rate overfits later.
        rounds = math.ceil(round(distance / params["learning_rate"], 6))
        members.append(MemberPlan(params, weight, distance, rounds, result.nodes, result.seconds))
    return members


def first_fold_model(problem: Problem, cv: CrossValidation, result: CVResult) -> Fitted:
    """The model that cross-validation trained on the first fold, for when the final fit goes wrong."""
    fold, booster, rounds = cv.folds[0], result.boosters[0], result.rounds
    params, encoder = {"seed": problem.settings.seed} | problem.params(result.searched), fold.binned.encoder
    member = MemberPlan(params, 1, rounds * params["learning_rate"], rounds, result.nodes, result.seconds)
    text = model_text(problem, encoder, fold.training, [(booster.model_to_string(rounds), params)])
    gains, splits = (booster.feature_importance(kind, rounds) for kind in ("gain", "split"))
    return Fitted(text, encoder, [member], cv.training_rows, gains, splits)


def fit(
    problem: Problem, features: Features, dataset: Dataset, members: Sequence[MemberPlan], deadline: float
) -> Fitted:
    """Trains the members in this process, and joins them in one model."""
    binned = bin_rows(problem, features, dataset)
    return fit_with(partial(Booster, problem, binned), binned.encoder, problem, dataset, members, deadline)


def fit_with(
    start: Callable[[Params], BoostingRun],
    encoder: Encoder,
    problem: Problem,
    dataset: Dataset,
    members: Sequence[MemberPlan],
    deadline: float,
) -> Fitted:
    """As `fit`, where `start` begins to boost one member on the encoded rows."""
    budget, nodes_left, ran_out_of_time = problem.budget, float(problem.settings.node_limit), False
    deadline = budget.spent + (deadline - budget.spent) * (1 - _WRITING_SHARE)
    texts, done = [], list[MemberPlan]()
    gains, splits = np.zeros((2, len(encoder.features)))
    for index, member in enumerate(members):
        time_share = member.seconds / sum(other.seconds for other in members[index:])
        max_nodes = nodes_left * (member.nodes / sum(other.nodes for other in members[index:]))
        until, min_rounds = budget.spent + (deadline - budget.spent) * time_share, 0 if done else MIN_ROUNDS
        model, actual = _boost(problem, start(member.params), member, until, max_nodes, min_rounds)
        is_short = actual.distance < member.distance / 2
        if done and (is_short or actual.nodes > nodes_left):
            continue  # A half-trained member would make the blend worse.
        ran_out_of_time |= is_short and budget.spent > until - 2 * actual.seconds / actual.rounds
        texts.append((model.model_to_string(), member.params))
        done.append(actual)
        nodes_left -= actual.nodes
        gains += member.weight * model.feature_importance("gain")
        splits += model.feature_importance("split")
    if problem.initial_model:
        gains += problem.initial_model.scorer.booster.feature_importance("gain")
        splits += problem.initial_model.scorer.booster.feature_importance("split")
    total = sum(member.weight for member in done)
    done = [replace(member, weight=member.weight / total) for member in done]
    text = model_text(problem, encoder, dataset, texts, [member.weight for member in done])
    return Fitted(text, encoder, done, len(dataset), gains, splits, ran_out_of_time)


def _boost(
    problem: Problem, run: BoostingRun, member: MemberPlan, deadline: float, max_nodes: float, min_rounds: int
) -> tuple[Model, MemberPlan]:
    """If the planned rounds do not fit, it goes the same distance in fewer rounds at a higher rate.

    The deadline does not stop it before `min_rounds`.
    """
    budget, rate = problem.budget, member.params["learning_rate"]
    lowest, highest = rate, rate if problem.rate_is_fixed(member.params) else max(rate, _MAX_RATE)
    started, rounds, distance, due = budget.spent, 0, 0.0, 1
    while distance < member.distance * (1 - 1e-9):
        steps = max(min(run.stride, due - rounds, int((member.distance - distance) / rate)), 1)
        run.advance(steps)
        rounds, distance, now = rounds + steps, distance + steps * rate, budget.spent
        in_time = max((deadline - now) * rounds / max(now - started, 1e-9), min_rounds - rounds)
        if in_time < 1:
            break
        if rounds == due:
            nodes = run.nodes
            affordable = min(in_time, (max_nodes - nodes) * rounds / nodes)
            if affordable < 1:
                break
            due += max(int(min(rounds, affordable / 2, 25)), 1)
            if (needed := min(max((member.distance - distance) / affordable, lowest), highest)) != rate:
                rate = needed
                run.reset_parameter({"learning_rate": rate})
    while run.nodes > max_nodes and run.current_iteration() > 1:
        run.rollback_one_iter()
        rounds, distance = rounds - 1, distance - rate
    params = member.params | {"learning_rate": lowest if highest == lowest else distance / rounds}
    seconds = max(budget.spent - started, 1e-6)
    actual = MemberPlan(params, member.weight, distance, run.current_iteration(), run.nodes, seconds)
    return run.finish(), actual
