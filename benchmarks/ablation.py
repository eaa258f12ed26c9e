"""What each family of features, each stage of learning and TPE is worth: the loss without it, over the loss with it.

    python benchmarks/ablation.py FOLDER... [--budget 15] [--parts NAME...]

Each FOLDER holds a sets.json. A part is switched off only on the tables whose model it changed; on the others
its figure is 1. Runs are on one thread, two at a time.
"""

import argparse
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from quality_tables import Table, learn

from regrow.learn import learner
from regrow.learn.features import starting
from regrow.learn.final.blending import choose_blend
from regrow.learn.search import samplers, stages
from regrow.learn.search.loop import Search
from regrow.score.documents import LearnSummary, Trial
from regrow.tables.schema.encoding_features import Combination, Feature, LinearScore, Matches, TargetEncoding


class Outcome(NamedTuple):
    loss: float
    summary: LearnSummary
    features: tuple[Feature, ...]
    trials: list[Trial]


class Part(NamedTuple):
    switch_off: Callable[[], AbstractContextManager]
    was_used: Callable[[Outcome], bool]


def _family(name: str, kind: type, has_size: Callable[[int], bool]) -> Part:
    others = {key: generate for key, generate in stages.GENERATORS.items() if key != name}
    return Part(
        partial(mock.patch.dict, stages.GENERATORS, others, clear=True),
        lambda outcome: any(
            isinstance(each, kind) and has_size(len(each.parts)) for each in outcome.features
        ),
    )


def _replaced(owner: object, name: str, stand_in: Callable, was_used: Callable[[Outcome], bool]) -> Part:
    return Part(partial(mock.patch.object, owner, name, stand_in), was_used)


PARTS = {
    "arithmetic": _family("arithmetic", Combination, lambda parts: parts == 2),
    "triples": _family("triples", Combination, lambda parts: parts == 3),
    "linear": _family("linear", LinearScore, lambda parts: parts > 1),
    "matches": _family("matches", Matches, lambda parts: parts > 1),
    "crosses": _family("crosses", TargetEncoding, lambda parts: parts == 2),
    "words": _replaced(
        starting,
        "_of_words",
        lambda *_: [],
        lambda outcome: any(part.reading == "words" for each in outcome.features for part in each.parts),
    ),
    "log link": _replaced(
        stages.Tuning,
        "_try_log_link",
        lambda _: False,
        lambda outcome: "link" in outcome.summary.loss_by_stage,
    ),
    "screening": _replaced(
        stages.Tuning,
        "_drop_noise",
        lambda _: None,
        lambda outcome: "screened" in outcome.summary.loss_by_stage,
    ),
    "search": _replaced(Search, "run", lambda *_: None, lambda outcome: len(outcome.trials) > 1),
    "blend": _replaced(
        learner,
        "choose_blend",
        lambda cv, results, *rest: choose_blend(cv, results[:1], *rest),
        lambda outcome: len(outcome.summary.members) > 1,
    ),
    "tpe": Part(
        partial(mock.patch.dict, samplers.TUNERS, tpe=samplers.random_search),
        lambda outcome: any(trial.origin == "tpe" for trial in outcome.trials),
    ),
}


def run(table: Table, budget: float, seed: int, part: str | None = None) -> Outcome:
    known, unseen = table.split(seed)
    with PARTS[part].switch_off() if part else nullcontext():
        found, scorer, predict = learn(table, known, budget, seed)
    loss = table.loss(unseen, predict(table.frame.iloc[unseen]))
    return Outcome(loss, found.summary(), scorer.preprocessing.encoder.features, found.trials)


def ablate(table: Table, budget: float, seed: int, parts: list[str]) -> dict[str, tuple[float, float]]:
    """For each part that it used, the ratios of the loss on unseen rows and of the best trial's."""
    whole = run(table, budget, seed)
    without = {part: run(table, budget, seed, part) for part in parts if PARTS[part].was_used(whole)}
    ratios = {
        part: (
            each.loss / whole.loss,
            each.summary.loss_by_stage["tuned"] / whole.summary.loss_by_stage["tuned"],
        )
        for part, each in without.items()
    }
    print(
        f"{table.name}: {whole.loss:.5g}",
        *(f"{part} {ratio:.3f}" for part, (ratio, _) in ratios.items()),
        sep=", ",
        flush=True,
    )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--budget", type=float, default=15)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    tables = [table for folder in options.folders for table in Table.all_in(folder, None)]
    tables = [table for table in tables if table.name in (options.tables or [table.name])]
    with ProcessPoolExecutor(options.jobs) as pool:
        results = list(
            pool.map(partial(ablate, budget=options.budget, seed=options.seed, parts=options.parts), tables)
        )
    for part in options.parts:
        unseen, validated = zip(*[each[part] for each in results if part in each] or [(1, 1)], strict=True)
        print(
            f"{part}: used on {sum(part in each for each in results)} of {len(tables)} tables; there "
            f"{statistics.geometric_mean(unseen):.4f} (from {min(unseen):.3f} to {max(unseen):.3f}), "
            f"and for the best trial {statistics.geometric_mean(validated):.4f}"
        )


if __name__ == "__main__":
    main()
