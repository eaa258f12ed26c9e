"""The final fit, which paces itself to end on time and within its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.features.encoding import Plan
from regrow.learn.final.blending import Blend
from regrow.learn.final.boosting_runs import BoostingRun, Ground, LocalGround
from regrow.learn.final.empty_cells import fill_empty_cells
from regrow.learn.lgbm.boosting import Model, Written
from regrow.learn.lgbm.parameters import OBJECTIVES, Params
from regrow.learn.lgbm.trees import edited, extend, merge, starts_of_absent_classes
from regrow.learn.problem import LEAST_ROUNDS, Problem
from regrow.learn.search.cross_validation import CrossValidation, Outcome
from regrow.tables.schema.encoding import Encoder

ROUNDS_GROWTH, _LEAVES_GROWTH = 0.3, 0.2
"""The powers of the number of rows at which the best model grows."""
_UNFINISHED, _UNFINISHED_DISTANCE = 1.5, 4
_SLOWEST_RATE, _FASTEST_RATE = 0.015, 0.25
_MOST_SLOWING, _MOST_ROUNDS = 6, 2000
_WRITING_SHARE = 0.07
"""Of the boosting time, what turning the trees into text takes."""


@dataclass(frozen=True)
class MemberPlan:
    """How one member is to be boosted, or was."""

    params: Params
    weight: float
    distance: float
    """Rounds times learning rate: a slower rate with more rounds goes as far, and a little better."""
    rounds: int
    nodes: float
    seconds: float
    """Like `nodes`, an estimate that sets this member's share."""


@dataclass(frozen=True)
class Fitted:
    text: str
    encoder: Encoder
    courses: list[MemberPlan]
    gains: np.ndarray
    splits: np.ndarray
    hurried: bool
    """Whether time stopped a member well short of its distance."""

    @property
    def rounds(self) -> int:
        return sum(course.rounds for course in self.courses)

    @property
    def nodes(self) -> int:
        return int(sum(course.nodes for course in self.courses))


Fit = Callable[[Problem, Plan, Dataset, Sequence[MemberPlan], float, np.ndarray | float], Fitted]
"""Learns the members from these rows by a deadline, and adds a shift to their raw scores."""


def plan_courses(problem: Problem, blend: Blend, growth: float, trials: int) -> list[MemberPlan]:
    """`growth` is how many times more rows the fit has than a fold had; they bear a larger model."""
    courses = []
    for place, (outcome, weight) in enumerate(blend.weights.items()):
        params = {"seed": problem.settings.seed + place} | problem.params(outcome.searched)
        rate, rounds = params["learning_rate"], float(outcome.rounds)
        if not problem.is_given("num_iterations") and params.get("boosting") not in ("dart", "rf"):
            rounds *= max(growth, 1) ** ROUNDS_GROWTH
            if not outcome.converged:
                rounds = min(max(rounds * _UNFINISHED, _UNFINISHED_DISTANCE / rate), _MOST_ROUNDS)
        has_room = blend.nodes * growth ** (ROUNDS_GROWTH + _LEAVES_GROWTH) < problem.settings.node_limit
        if growth > 2 and has_room and outcome.converged and not problem.is_given("num_leaves"):
            params["num_leaves"] = round(params["num_leaves"] * growth**_LEAVES_GROWTH)
        distance = rate * rounds
        if not problem.rate_is_fixed(params):
            # A blend is already smooth, and a short search should stay short.
            slowing = min(
                _MOST_SLOWING / len(blend.weights) ** 0.5, trials / 2 if problem.settings.trials else math.inf
            )
            slowing = min(slowing, _MOST_ROUNDS / rounds)
            params["learning_rate"] = min(rate, max(rate / slowing, _SLOWEST_RATE))
            distance *= (rate / params["learning_rate"]) ** 0.08  # Short steps overfit later.
        rounds = math.ceil(round(distance / params["learning_rate"], 6))
        courses.append(
            MemberPlan(params, weight, distance, rounds, outcome.nodes, max(outcome.seconds, 1e-6))
        )
    return courses


def fit_of_first_fold(cv: CrossValidation, outcome: Outcome, shift: np.ndarray | float) -> Fitted:
    """A model that was cross-validated, as it is."""
    problem, fold, booster, rounds = cv.problem, cv.folds[0], outcome.boosters[0], outcome.rounds
    params, encoder = {"seed": problem.settings.seed} | problem.params(outcome.searched), fold.binned.encoder
    course = MemberPlan(
        params, 1, rounds * params["learning_rate"], rounds, outcome.nodes, max(outcome.seconds, 1e-6)
    )
    text = model_text(problem, encoder, fold.learning, [booster.written(rounds)], shift=shift)
    gains, splits = (booster.feature_importance(kind, rounds) for kind in ("gain", "split"))
    return Fitted(text, encoder, [course], gains, splits, hurried=False)


def fit(
    problem: Problem,
    plan: Plan,
    dataset: Dataset,
    courses: Sequence[MemberPlan],
    deadline: float,
    shift: np.ndarray | float = 0,
) -> Fitted:
    """The `Fit` of this process."""
    return fit_on(LocalGround(problem, plan, dataset), problem, dataset, courses, deadline, shift)


def fit_on(
    ground: Ground,
    problem: Problem,
    dataset: Dataset,
    courses: Sequence[MemberPlan],
    deadline: float,
    shift: np.ndarray | float,
) -> Fitted:
    budget, features = problem.budget, len(ground.encoder.features)
    deadline = budget.spent + (deadline - budget.spent) * (1 - _WRITING_SHARE)
    members, done, room, hurried = [], list[MemberPlan](), float(problem.settings.node_limit), False
    gains, splits = np.zeros(features), np.zeros(features)
    for place, course in enumerate(courses):
        time_share = course.seconds / sum(one.seconds for one in courses[place:])
        size_share = course.nodes / sum(one.nodes for one in courses[place:])
        until = budget.spent + (deadline - budget.spent) * time_share
        booster, course_run = _boost(
            problem,
            ground.plant(course.params),
            course,
            until,
            room * size_share,
            0 if done else LEAST_ROUNDS,
        )
        short = course_run.distance < course.distance / 2
        if done and (short or course_run.nodes > room):  # Half grown, it would drag the others down.
            continue
        hurried |= short and budget.spent > until - 2 * course_run.seconds / course_run.rounds
        members.append(booster.written())
        done.append(course_run)
        room -= course_run.nodes
        gains += course.weight * booster.feature_importance("gain")
        splits += booster.feature_importance("split")
    if problem.base:
        gains += problem.base.scorer.booster.feature_importance("gain")
        splits += problem.base.scorer.booster.feature_importance("split")
    total = sum(course.weight for course in done)
    done = [replace(course, weight=course.weight / total) for course in done]
    text = model_text(problem, ground.encoder, dataset, members, [one.weight for one in done], shift)
    return Fitted(text, ground.encoder, done, gains, splits, hurried)


def model_text(
    problem: Problem,
    encoder: Encoder,
    dataset: Dataset,
    members: Sequence[Written],
    weights: Sequence[float] = (1,),
    shift: np.ndarray | float = 0,
) -> str:
    """The finished model of members that learned from these rows."""
    texts = [member.text for member in members]
    factor, addend = problem.unit.of_raw(members[0].log_link)
    offset = problem.start + shift + np.dot(weights, [one.correction for one in members])
    offset += 0 if problem.base else addend
    starts = {} if problem.base else starts_of_absent_classes(dataset.target, problem.outputs)
    # LightGBM saves no link for a custom objective, so the model gets that of the task's usual one.
    text = merge(
        texts,
        [factor * one for one in weights],
        starts,
        offset,
        OBJECTIVES[problem.task][0] if problem.objective else None,
    )
    if problem.base:
        text = extend(problem.base.scorer.model_text, text)
    return edited(
        text, partial(fill_empty_cells, encoder=encoder, dataset=dataset, continued=bool(problem.base))
    )


def _boost(
    problem: Problem, growth: BoostingRun, course: MemberPlan, deadline: float, room: float, least: int
) -> tuple[Model, MemberPlan]:
    """Where the rounds wished for will not fit, goes the same distance in fewer and longer steps.

    The deadline does not stop it before `least` rounds.
    """
    budget, rate = problem.budget, course.params["learning_rate"]
    slowest, fastest = rate, rate if problem.rate_is_fixed(course.params) else max(rate, _FASTEST_RATE)
    started, rounds, gone, due = budget.spent, 0, 0.0, 1
    while gone < course.distance * (1 - 1e-9):
        steps = max(min(growth.stride, due - rounds, int((course.distance - gone) / rate)), 1)
        growth.advance(steps)
        rounds, gone, now = rounds + steps, gone + steps * rate, budget.spent
        by_time = max((deadline - now) * rounds / max(now - started, 1e-9), least - rounds)
        if by_time < 1:
            break
        if rounds == due:
            nodes = growth.nodes
            affordable = min(by_time, (room - nodes) * rounds / nodes)
            if affordable < 1:
                break
            due += max(int(min(rounds, affordable / 2, 25)), 1)
            if (needed := min(max((course.distance - gone) / affordable, slowest), fastest)) != rate:
                rate = needed
                growth.set_rate(rate)
    while growth.nodes > room and growth.rounds > 1:
        growth.take_back()
        rounds, gone = rounds - 1, gone - rate
    params = course.params | {"learning_rate": slowest if fastest == slowest else gone / rounds}
    seconds = max(budget.spent - started, 1e-6)
    run = MemberPlan(params, course.weight, gone, growth.rounds, growth.nodes, seconds)
    return growth.finish(), run
