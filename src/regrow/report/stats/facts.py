"""What the report needs from the rows, gathered once, when a version is trained."""

import math

import numpy as np
import pyarrow as pa

from regrow.checks.profile import sampled
from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.formulas import ndcg_at
from regrow.report.stats.binning import Column, bin_of
from regrow.report.stats.data_facts import describe_dataset
from regrow.report.stats.fact_types import Effect, Explanation, RankingFacts, ReportFacts
from regrow.report.stats.telling_words import telling_words
from regrow.sampling import sample_rows
from regrow.score.scorer import Scorer
from regrow.score.text import numbers
from regrow.tables.schema.schema import Schema

_SHAP_ROWS, _ENOUGH_ROWS = 2000, 100
_SHAP_STEPS, _MOST_STEPS = 3e8, 9e8
"""The usual work, and the most spent to reach enough rows. Steps are counted, not timed, so that runs repeat."""
_DETAILED, _EFFECT_BINS, _TEXTS = 12, 61, 3
_DEPTHS, _RANKED_ROWS = 10, 50_000


def gather_facts(
    dataset: Dataset,
    holdout: Dataset,
    predictions: np.ndarray,
    scorer: Scorer,
    schema: Schema,
    threads: int | None = None,
) -> ReportFacts:
    """`dataset` is the whole snapshot. `predictions` are from before the refit, and `scorer` is from after it."""
    explanation = _explain(dataset, scorer, schema, threads)
    leading = [effect.column for effect in explanation.effects if effect.size]
    ranking = _rank(holdout, predictions) if holdout.task == "ranking" else None
    return ReportFacts(describe_dataset(dataset, schema, leading), explanation, ranking)


def _explain(dataset: Dataset, scorer: Scorer, schema: Schema, threads: int | None) -> Explanation:
    names = scorer.preprocessing.encoder.inputs
    table = sampled(dataset.columns.select(names), _affordable_rows(scorer))
    values = scorer.explain(table, threads)[..., :-1]
    sizes = np.abs(values).reshape(-1, len(names)).mean(axis=0)
    reach = float(np.quantile(np.abs(values), 0.995, axis=0).max()) or 1.0
    effects, types = [], schema.all_types()
    for rank, index in enumerate(np.argsort(-sizes, kind="stable")):
        column = Column(names[index], table[names[index]], types.get(names[index]))
        # With several classes there is no one direction to show; and a key's values must not be kept.
        if rank >= _DETAILED or values.ndim == 3 or column.name in set(schema.key) - {schema.time}:
            effects.append(Effect(column.name, column.kind, float(sizes[index])))
        else:
            effects.append(_effect(column, values[:, index], reach))
    encoder = scorer.preprocessing.encoder
    texts = [
        each.column
        for each in effects
        if each.column in encoder.text_columns and each.column not in schema.key
    ]
    words = (telling_words(encoder, name, dataset.columns[name]) for name in texts[:_TEXTS])
    return Explanation(len(table), reach, tuple(effects), tuple(filter(None, words)))


def _affordable_rows(scorer: Scorer) -> int:
    """For each row, TreeSHAP takes a number of steps for each leaf that grows with its depth squared."""
    trees = scorer.parsed.trees
    sampled_trees, steps = [trees[index] for index in sample_rows(len(trees), 50)], 0
    for tree in sampled_trees:
        depths = {0: 1}
        for node, children in enumerate(np.c_[numbers(tree["left_child"]), numbers(tree["right_child"])]):
            depths |= dict.fromkeys(children, depths[node] + 1)
        steps += sum((depth + 2) ** 2 for node, depth in depths.items() if node < 0)
    cells = len(scorer.preprocessing.encoder.features) * scorer.booster.num_model_per_iteration()
    row_steps = steps * len(trees) / len(sampled_trees) + 20 * cells
    return math.ceil(min(max(_SHAP_STEPS / row_steps, _ENOUGH_ROWS), _MOST_STEPS / row_steps, _SHAP_ROWS))


def _effect(column: Column, values: np.ndarray, reach: float) -> Effect:
    indices = bin_of(values, -reach, reach, _EFFECT_BINS)
    known = ~np.isnan(column.values) & (column.kind not in ("category", "words"))
    ranked = np.bincount(indices[known], minlength=_EFFECT_BINS)
    order = ranks(column.values[known])
    order = (order - order.min()) / (np.ptp(order) or 1) if len(order) else order
    levels = np.bincount(indices[known], order, _EFFECT_BINS) / np.maximum(ranked, 1)
    return Effect(
        column.name,
        column.kind,
        float(np.abs(values).mean()),
        tuple(np.bincount(indices, minlength=_EFFECT_BINS).tolist()),
        tuple(round(level, 2) if rows else None for level, rows in zip(levels.tolist(), ranked, strict=True)),
        column.bins(values[:, None]),
    )


def _rank(holdout: Dataset, predictions: np.ndarray) -> RankingFacts:
    scored = Dataset("ranking", pa.table({"score": predictions}), holdout.target, groups=holdout.groups)
    some = sample(scored, _RANKED_ROWS, 0)
    grades, scores, weights = some.target, some.columns["score"].to_numpy(), np.ones(len(some))
    _, queries, sizes = np.unique(np.asarray(some.groups), return_inverse=True, return_counts=True)
    depth = min(_DEPTHS, int(sizes.max()))
    positions = np.arange(len(some)) - np.repeat(sizes.cumsum() - sizes, sizes)

    def ndcg(scores: np.ndarray) -> tuple[float, ...]:
        return tuple(ndcg_at(at, grades, scores, queries)(weights) for at in range(1, depth + 1))

    def mean_grades(scores: np.ndarray) -> tuple[float, ...]:
        ordered = grades[np.lexsort((-scores, queries))]
        return tuple((np.bincount(positions, ordered) / np.bincount(positions))[:depth].tolist())

    by_position = mean_grades(scores), mean_grades(grades)
    return RankingFacts(len(sizes), (ndcg(scores), ndcg(0 * scores)), by_position)
