"""report.json: what the report shows of a version's rows. Bins and shares only: no keys, no rows."""

from typing import Literal

from msgspec import Struct

from regrow.score.training_summary import Selection

Kind = Literal["number", "boolean", "category", "datetime"]
Floats = tuple[float, ...]


class Histogram(Struct, frozen=True):
    """Equal bins. Times are seconds since 1970, here and below."""

    low: float
    high: float
    shares: Floats

    @property
    def edges(self) -> list[float]:
        bins = len(self.shares)
        return [self.low + (self.high - self.low) * place / bins for place in range(bins + 1)]


class ColumnFacts(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Kind
    missing: float
    distinct: int
    quantiles: Floats = ()
    """At 1%, 50% and 99%."""
    histogram: Histogram | None = None
    top: dict[str, float] = {}
    """The commonest categories, with their shares of the values."""


class Band(Struct, frozen=True, omit_defaults=True):
    """The rows that share a category or a range of a column's values."""

    rows: int
    means: Floats
    """Of the quantity in question: one, or one for each class shown."""
    error: float = 0
    """The standard error of the first mean."""
    value: float | None = None
    """The middle of a range."""
    category: str | None = None
    """With neither this nor `value`, the band holds the rows where the column is missing."""


class Relation(Struct, frozen=True, omit_defaults=True):
    """How the target goes with one column."""

    column: str
    bands: tuple[Band, ...]
    by_class: tuple[Floats, ...] = ()
    """For each class shown, its shares in the bins of the column's histogram."""


class Pair(Struct, frozen=True):
    """Two numeric columns on a grid of their histograms' ranges, row by row from the low end."""

    x: str
    y: str
    across: int
    """How many cells a row of the grid has."""
    rows: tuple[int, ...]
    means: Floats
    """Of the target or, for several classes, the place of the commonest among those shown (or -1)."""


class DataFacts(Struct, frozen=True, kw_only=True):
    rows: int
    sampled: int
    """How many rows all but the missing shares and class counts were measured on."""
    columns: tuple[ColumnFacts, ...]
    """The most telling first."""
    target: ColumnFacts | None = None
    classes: dict[str, int] = {}
    """Rows by class or, for ranking, by grade."""
    shown_classes: tuple[str, ...] = ()
    over_time: tuple[Band, ...] = ()
    dated: bool = True
    relations: tuple[Relation, ...] = ()
    correlated: tuple[str, ...] = ()
    correlations: tuple[Floats, ...] = ()
    pairs: tuple[Pair, ...] = ()


class Effect(Struct, frozen=True, omit_defaults=True):
    """One column's SHAP values."""

    column: str
    kind: Kind
    size: float
    """Their mean absolute value."""
    counts: tuple[int, ...] = ()
    """In equal bins from -`reach` to `reach`."""
    levels: tuple[float | None, ...] = ()
    """For each bin, the mean rank (0 to 1) of the column's own values there."""
    bands: tuple[Band, ...] = ()


class Explanation(Struct, frozen=True):
    rows: int
    reach: float
    effects: tuple[Effect, ...]
    """The largest first."""


class RankingFacts(Struct, frozen=True):
    queries: int
    ndcg: tuple[Floats, Floats]
    """At depths 1, 2...: of the model, and of a random order."""
    grades: tuple[Floats, Floats]
    """The mean grade at positions 1, 2...: in the model's order, and in the best one."""


class ReportFacts(Struct, frozen=True):
    data: DataFacts
    explanation: Explanation
    ranking: RankingFacts | None = None


class Curve(Struct, frozen=True):
    """The loss as one thing varies, on the rows learned from and on others."""

    varied: str
    values: Floats
    seen: tuple[float | None, ...]
    unseen: tuple[float | None, ...]
    chosen: float | None = None


class Studies(Struct, frozen=True):
    """What takes more training, so it is made on request and kept beside the report."""

    rows: int
    learning: Curve
    validation: Curve
    selection: Selection
