"""Changes that are tried once, before the search, on its first configuration. Each says whether it was kept."""

from regrow.learn.earlier import Earlier
from regrow.learn.proposals import PROPOSERS
from regrow.learn.timetable import Timetable
from regrow.learn.workbench import Workbench

_LINK_SHARE, _FEATURES_SHARE, _MORE_FEATURES_SHARE = 0.15, 0.6, 0.3
_LOG_LINK = {"objective": "tweedie", "tweedie_variance_power": 1.4}


def try_log_link(bench: Workbench, times: Timetable) -> bool:
    in_time = bench.cv.problem.budget.spent + bench.trial_seconds < times.part_way(bench, _LINK_SHARE)
    return in_time and bench.choose_if_better(_LOG_LINK, times.search_deadline(bench))


def try_learned_features(bench: Workbench, times: Timetable, earlier: Earlier) -> bool:
    """The last run's first, which then leave less time for new ones."""
    problem, deadline, kept = bench.cv.problem, times.part_way(bench, _FEATURES_SHARE), False
    if earlier.features:
        if not problem.settings.monotone:
            plan = earlier.plan_from(bench.cv.plan, problem.outputs)
            kept = bench.adopt_if_better(plan, times.search_deadline(bench))
        deadline = times.part_way(bench, _MORE_FEATURES_SHARE)
    for propose in PROPOSERS:
        if problem.budget.spent + bench.trial_seconds > deadline:
            break
        plan = propose(bench.cv, bench.best, (problem.budget.spent + deadline) / 2)
        kept |= bench.adopt_if_better(tuple(dict.fromkeys(plan)), times.search_deadline(bench))
    return kept
