"""report.json: what the report shows of a version's rows. Bins and shares only: no keys, no rows."""

from typing import Literal

from msgspec import Struct, field

from regrow.score.documents import Selection

Kind = Literal["number", "boolean", "category", "datetime", "words"]
Floats = tuple[float, ...]


class Histogram(Struct, frozen=True):
    """Equal bins. Times are seconds since 1970, here and below."""

    low: float
    high: float
    shares: Floats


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


class Bin(Struct, frozen=True, omit_defaults=True):
    """The rows that share a category or a range of a column's values."""

    rows: int
    means: Floats
    """The mean target or SHAP value. For a multiclass target, the share of each class shown."""
    error: float = 0
    """The standard error of the first mean."""
    value: float | None = None
    """The middle of a range."""
    category: str | None = None
    """With neither this nor `value`, the bin holds the rows where the column is missing."""


class Relation(Struct, frozen=True, omit_defaults=True):
    """How the target depends on one column."""

    column: str
    bins: tuple[Bin, ...] = field(name="bands")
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
    """The mean target. For a multiclass target, the index of the majority class among those shown, or -1."""


class DataFacts(Struct, frozen=True, kw_only=True):
    rows: int
    sampled: int
    """The size of the sample. Only the missing shares and the class counts use all rows."""
    columns: tuple[ColumnFacts, ...]
    """The most important first."""
    target: ColumnFacts | None = None
    classes: dict[str, int] = {}
    """Rows by class or, for ranking, by grade."""
    shown_classes: tuple[str, ...] = ()
    over_time: tuple[Bin, ...] = ()
    dated: bool = True
    relations: tuple[Relation, ...] = ()
    correlated: tuple[str, ...] = ()
    correlations: tuple[Floats, ...] = ()
    pairs: tuple[Pair, ...] = ()

    def column(self, name: str) -> ColumnFacts:
        return next(column for column in self.columns if column.name == name)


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
    bins: tuple[Bin, ...] = field(default=(), name="bands")


class TellingWords(Struct, frozen=True):
    column: str
    scores: dict[str, float]
    classes: tuple[int, ...] = ()
    """With several classes, the one that each word speaks for."""


class Explanation(Struct, frozen=True):
    rows: int
    reach: float
    effects: tuple[Effect, ...]
    """The largest first."""
    words: tuple[TellingWords, ...] = ()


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
    """The training and validation loss, as the row count or a hyperparameter varies."""

    varied: str
    values: Floats
    training: tuple[float | None, ...] = field(name="seen")
    validation: tuple[float | None, ...] = field(name="unseen")
    chosen: float | None = None


class Studies(Struct, frozen=True):
    """The results of `regrow report --full`. They need more training, so they are kept beside the report."""

    rows: int
    learning: Curve
    validation: Curve
    selection: Selection
