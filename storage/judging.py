"""Holding the contest: a challenger's predictions go in, the gate's verdict comes out."""

import numpy as np
from msgspec import structs

from regrow.checks.leaks import duplicate_share, find_leaks
from regrow.figures import percent
from regrow.learn.examples import Examples
from regrow.learn.gate import LabelHistory, Rival, judge, judge_first
from regrow.learn.metrics import Metric
from regrow.learn.verdicts import GateSettings, Verdict
from regrow.storage.contest import Contest

_MANY_DUPLICATES = 0.05


def hold_contest(
    contest: Contest,
    examples: Examples,
    metric: Metric,
    challenger: np.ndarray,
    constant: np.ndarray,
    settings: GateSettings,
) -> Verdict:
    holdout, champion = examples.take(contest.holdout), contest.champion
    if champion is None:
        verdict = judge_first(metric, holdout, challenger, constant, contest.why_first, settings)
        if contest.blocked:
            return structs.replace(verdict, decision="undecided", reason=contest.blocked, outright=False)
        return verdict

    history = None
    if contest.fair is not None:
        labels = examples.without_columns()
        on_fair = champion.predictions(contest.fair)
        assert on_fair is not None
        history = LabelHistory(labels.take(np.flatnonzero(champion.seen)), labels.take(contest.fair), on_fair)
    rivals = [
        Rival(veteran.name, metric.as_judged(predictions, veteran.bundle.card.recipe.threshold))
        for veteran in (champion, contest.anchor)
        if veteran and (predictions := veteran.predictions(contest.holdout)) is not None
    ]
    return judge(
        metric, holdout, challenger, constant, rivals[0], next(iter(rivals[1:]), None), history, settings
    )


def worries(learn: Examples, holdout: Examples) -> list[str]:
    """What could make the scores look better than the model is."""
    found = [
        f"{leak.reason} If it is not known when you predict, add it to drop." for leak in find_leaks(learn)
    ]
    if (share := duplicate_share(learn, holdout)) > _MANY_DUPLICATES:
        found.append(
            f"{percent(share)} of the holdout's rows repeat a learning row, which flatters the score. "
            "If they are the same things, set key or group."
        )
    return found
