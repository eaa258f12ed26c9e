"""What a history feature is: an aggregate of earlier rows, or arithmetic on such. docs/history.md has their names."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from regrow.tables.kinds import Operator

CalendarPart = Literal["month", "day", "weekday", "hour"]
Statistic = Literal["count", "sum", "mean", "min", "max", "distinct", "since last", "since first", "rating"]


class Grouping(Struct, frozen=True, omit_defaults=True):
    """Which earlier rows belong to a row: those that share these columns' values and these parts of its time."""

    events: str | None = None
    """None stands for the table's own rows."""
    by: tuple[str, ...] = ()
    calendar: tuple[CalendarPart, ...] = ()
    other: str | None = None
    """A column that holds the same kind of entity as the one in `by`. Its rows count too."""
    opposed: bool = False
    """Whether those rows count with the opposite sign, as for the away team."""


class Aggregate(Struct, frozen=True, omit_defaults=True, tag="aggregate"):
    """With no `window`, `half_life` or `times`, it covers all earlier rows. Rows with no value are skipped."""

    grouping: Grouping
    statistic: Statistic
    value: str | Arithmetic | None = None
    """A column or the target; None only counts the rows."""
    equals: str | None = None
    """The value is then 1 for this category, and 0 for any other."""
    window: float | None = None
    half_life: float | None = None
    times: int | None = None
    """It covers the rows of this many latest distinct times."""
    earlier: float = 0
    """It is taken as it was this much earlier."""


class Arithmetic(Struct, frozen=True, tag="arithmetic"):
    """Missing where the result is not finite. A name stands for the row's own cell."""

    left: Term
    operator: Operator
    right: Term


Term = str | Aggregate | Arithmetic
HistoryFeature = Aggregate | Arithmetic


class Pace(Struct, frozen=True):
    """How old the newest known row of a source was, for the training rows."""

    events: str | None
    of_labels: bool
    usual: float
    most: float
    """If it is older than this, for a row later than `since`, the history is stale."""
    since: float


def aggregates_in(term: Term | None, *, nested: bool = False) -> Iterator[Aggregate]:
    """With `nested`, also those that an aggregate's own value is made of."""
    if isinstance(term, Aggregate):
        yield term
        if nested:
            yield from aggregates_in(term.value, nested=True)
    elif isinstance(term, Arithmetic):
        yield from aggregates_in(term.left, nested=nested)
        yield from aggregates_in(term.right, nested=nested)


def cells_in(term: Term | None) -> Iterator[str]:
    """The names that it reads from the row itself."""
    if isinstance(term, str):
        yield term
    elif isinstance(term, Arithmetic):
        yield from cells_in(term.left)
        yield from cells_in(term.right)


def row_columns(term: Term) -> list[str]:
    """The columns that a row needs for it, beside its time."""
    return list(
        dict.fromkeys([*(name for each in aggregates_in(term) for name in each.grouping.by), *cells_in(term)])
    )
