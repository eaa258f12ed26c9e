"""Which columns of a LightGBM model were pandas categories.

Its file lists their levels in the columns' order, but does not name them. An ordered category is split as a number,
and a column of integers may be split as a category. So each list goes to the column whose values it explains.
"""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regrow.errors import DataError
from regrow.tables.kinds import ColumnType
from regrow.tables.parse.columns import parse_value
from regrow.tables.schema.encoding import Vocabulary

Levels = list[object]

_MARGIN = 0.01
"""The share of a column's values by which one pairing must beat any other."""


@dataclass(frozen=True)
class Column:
    name: str
    info: str
    """What LightGBM saw in it: "[least:most]", the categories that it kept, or "none" if it is unused."""
    kind: ColumnType
    counts: Counter[object]
    """How often each value occurs in the stored rows."""

    @cached_property
    def trained_values(self) -> np.ndarray:
        return np.array([] if self.info == "none" else self.info.strip("[]").split(":"), float)

    def stored(self, levels: Levels) -> list[object]:
        """The levels as this column holds them: 1.0 for "yes", if it is boolean."""
        return [_parsed(level, self.kind) for level in levels]

    def recodes(self, levels: Levels) -> bool:
        """Whether the model gets other numbers than the column's own, if it has these levels."""
        return bool(len(self.trained_values)) and self.stored(levels) != list(range(len(levels)))

    def misfit(self, levels: Levels | None) -> float:
        """The share of the values that do not fit `info`, as codes of these levels or, with None, as numbers."""
        trained_values = self.trained_values
        if levels is None:
            values = np.array([_parsed(value, "number") for value in self.counts], float)
        elif np.isin(trained_values, np.arange(-1, len(levels))).all():
            vocabulary = Vocabulary(tuple(map(str, self.stored(levels))))
            values = np.array([vocabulary.code(str(value)) for value in self.counts], float)
        else:
            return np.inf
        if not len(trained_values):
            fits = ~np.isnan(values)
        elif self.info.startswith("["):
            fits = (trained_values[0] <= values) & (values <= trained_values[1])
        else:
            fits = np.isin(values, trained_values)
        return np.dot(~fits, list(self.counts.values())) / max(self.counts.total(), 1)


def level_lists(model_text: str) -> list[Levels]:
    _, found, line = model_text.rpartition("\npandas_categorical:")
    try:
        lists = (json.loads(line.partition("\n")[0]) if found else None) or []
    except ValueError:
        lists = None
    if not isinstance(lists, list) or not all(isinstance(levels, list) for levels in lists):
        raise DataError("The model's pandas_categorical line is damaged. Write it with Booster.save_model.")
    return lists


def owners(lists: list[Levels], columns: list[Column]) -> list[Column]:
    """The column of each list. DataError if another pairing fits as well and would change the scores."""
    costs = np.array([[column.misfit(levels) for column in columns] for levels in lists])
    costs[costs == 1] = np.inf  # A list of which no level occurs explains nothing.
    costs -= [column.misfit(None) for column in columns]
    # Where the values cannot tell, a column that is split as a category is the likelier.
    costs -= [1e-9 * (":" in column.info and "[" not in column.info) for column in columns]
    least, indexes = _cheapest(costs)
    if least == np.inf:
        raise DataError(
            f"The model was trained with {len(lists)} pandas category columns, but their levels do not "
            "match the stored rows. Ingest rows like its training rows. If a category was computed, "
            "define it under [features]."
        )

    def recoded(indexes: list[int]) -> list[tuple[int, Levels]]:
        return [pair for pair in zip(indexes, lists, strict=True) if columns[pair[0]].recodes(pair[1])]

    for row, index in enumerate(indexes):
        others = costs.copy()
        others[row, index] = np.inf
        cost, second = _cheapest(others)
        if cost < least + _MARGIN and recoded(second) != recoded(indexes):
            raise DataError(
                f"The model's file does not say whether {columns[index].name!r} or {columns[second[row]].name!r} was "
                "a pandas category, and their values fit either. On its pandas_categorical line, which follows the "
                "columns' order, add the list [0, 1, 2, ...] for the one that was not, up to its largest value."
            )
    return [columns[index] for index in indexes]


def _cheapest(costs: np.ndarray) -> tuple[float, list[int]]:
    """The lowest sum of one cost from each row, with columns in rising order, and those columns."""
    totals, before = [], np.zeros(costs.shape[1])
    for row in costs:
        totals.append(row + before)
        before = np.r_[np.inf, np.minimum.accumulate(totals[-1])[:-1]]
    if (least := totals[-1].min()) == np.inf:
        return least, []
    indexes = [costs.shape[1]]
    for total in reversed(totals):
        indexes.insert(0, int(total[: indexes[0]].argmin()))
    return least, indexes[:-1]


def _parsed(value: object, kind: ColumnType) -> object:
    try:
        return parse_value(value, kind)
    except DataError:
        return None
