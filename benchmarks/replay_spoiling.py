"""The ways in which replay.py spoils a delivery. One that does not apply to a table gives None."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from replay_tables import Table

Spoiler = Callable[[pd.DataFrame, Table, np.random.Generator], pd.DataFrame | None]


def spoilt_periods(periods: int) -> list[int]:
    """One delivery in five."""
    return list(range(2, periods, 5))


def _features(table: Table) -> list[str]:
    return [
        name for name in table.rows if name not in (table.target, table.time, "row", *table.options.values())
    ]


def _relabelled(
    rows: pd.DataFrame, table: Table, random: np.random.Generator, *, flip: bool, in_a_segment: bool
) -> pd.DataFrame | None:
    labels, chosen = rows[table.target], np.ones(len(rows), bool)
    if in_a_segment:
        texts = table.rows[_features(table)].select_dtypes(exclude=["number", "bool"]).nunique()
        if not len(few := texts[texts.between(2, 20)]):
            return None
        chosen = rows[few.idxmax()] == rows[few.idxmax()].mode()[0]
    if table.task == "regression":
        spoilt = 2 * labels.mean() - labels if flip else labels * 0 + random.choice([0, round(labels.mean())])
    else:
        classes = table.rows[table.target].value_counts().index
        spoilt = labels.map(
            dict(zip(classes, classes[::-1] if flip else [classes[0]] * len(classes), strict=True))
        )
    return rows.assign(**{table.target: spoilt.where(chosen, labels)})


def _leaking(rows: pd.DataFrame, table: Table, random: np.random.Generator) -> pd.DataFrame | None:
    """A numeric column keeps its values, but in the order of the labels."""
    if not len(numbers := table.rows[_features(table)].select_dtypes("number").nunique()):
        return None
    order = (
        rows[table.target].sample(frac=1, random_state=0).rank(method="first").sort_index().astype(int) - 1
    )
    return rows.assign(**{numbers.idxmax(): np.sort(rows[numbers.idxmax()])[order]})


def _wrongly_joined(rows: pd.DataFrame, table: Table, random: np.random.Generator) -> pd.DataFrame:
    """Each row gets the label of another."""
    return rows.assign(**{table.target: random.permutation(rows[table.target])})


SPOILERS: dict[str, Spoiler] = {
    "flipped": partial(_relabelled, flip=True, in_a_segment=False),
    "constant in a segment": partial(_relabelled, flip=False, in_a_segment=True),
    "leak": _leaking,
    "constant": partial(_relabelled, flip=False, in_a_segment=False),
    "flipped in a segment": partial(_relabelled, flip=True, in_a_segment=True),
    "wrong join": _wrongly_joined,
}

WITHHELD = "withheld"
"""The delivery never comes. No check can do better than this, if its labels are lost."""
