"""The schema: how a table's columns become a model's inputs and target. It is saved with each model."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from regrow.tables.kinds import ColumnType, Task
from regrow.tables.options import ReadOptions
from regrow.tables.schema.history_features import HistoryFeature, Pace, row_columns

Label = bool | int | float | str


class Expression(Struct, frozen=True):
    """SQL over one row."""

    sql: str
    reads: tuple[str, ...]
    kind: ColumnType


class Target(Struct, frozen=True):
    name: str
    """A column, or the text of the expression."""
    task: Task
    classes: tuple[Label, ...] = ()
    """In the order of the model's outputs; for two classes the positive one is last."""
    expression: Expression | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        """An event table's target has no name, and reads nothing."""
        return self.expression.reads if self.expression else (self.name,) * bool(self.name)


class SideJoin(Struct, frozen=True):
    """A side table, joined as of each row's time."""

    source: str
    on: tuple[str, ...]
    time: str
    types: dict[str, ColumnType]
    """The types of the columns that it supplies, under their names in the side table."""
    lag: float
    max_age: float | None


class EventJoin(Struct, frozen=True):
    """An event table, whose rows belong to the rows that have the same values in `on`."""

    on: tuple[str, ...]
    time: str
    types: dict[str, ColumnType]
    """The types of its other columns."""
    lag: float
    """How long an event takes to be known."""


class Schema(Struct, frozen=True, kw_only=True):
    types: dict[str, ColumnType]
    target: Target
    features: tuple[str, ...]
    """What a model may learn from: columns, side columns and derived features."""
    read: ReadOptions = ReadOptions()
    key: tuple[str, ...] = ()
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    sides: dict[str, SideJoin] = {}
    derived: dict[str, Expression] = {}
    entities: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    label_delay: float | None = None
    horizon: float | None = None
    """Both are in the time column's unit. None is unknown, which is not 0."""
    unlabelled_is_negative: bool = False
    learns_history: bool = False
    """Whether training proposes history features."""
    events: dict[str, EventJoin] = {}
    history: dict[str, HistoryFeature] = {}
    """Those that the spec writes and, in a version, those that were chosen for it."""
    paces: tuple[Pace, ...] = ()
    within: float | None = None
    """If the rows are made from a log, the span of the events that the target aggregates."""
    format: int = 1
    """The format of the version that holds it. Format 1 still joins and derives as it did in training."""

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that identify a row: its key and its time."""
        return tuple(dict.fromkeys([*self.key, *([self.time] if self.time else [])]))

    @property
    def dated(self) -> bool:
        """Whether there is a time column, and it holds dates rather than plain numbers."""
        return self.types.get(self.time or "") == "datetime"

    @property
    def has_gap(self) -> bool:
        return self.label_delay is not None or self.horizon is not None

    @property
    def entity_columns(self) -> tuple[str, ...]:
        """What may come back at other times: the entities, or else the key."""
        return self.entities or tuple(name for name in self.key if self.time not in (None, name))

    def side_columns(self, side: str) -> dict[str, str]:
        """The names that a side table's columns go by, each with its name in that table."""
        return {f"{side}_{column}": column for column in self.sides[side].types}

    def all_types(self) -> dict[str, ColumnType]:
        """The type of every column, side column and derived feature."""
        joined = {
            name: join.types[column]
            for side, join in self.sides.items()
            for name, column in self.side_columns(side).items()
        }
        derived = {name: feature.kind for name, feature in self.derived.items()}
        history: dict[str, ColumnType] = dict.fromkeys(self.history, "number")
        return self.types | joined | history | derived

    def event_types(self, name: str) -> dict[str, ColumnType]:
        """The type of every column of an event table."""
        assert self.time
        join = self.events[name]
        return (
            {column: self.types[column] for column in join.on}
            | {join.time: self.types[self.time]}
            | join.types
        )

    def closure(self, names: Iterable[str]) -> list[str]:
        """These names and everything that derived features among them read."""
        needed = dict.fromkeys(names)
        for name, feature in reversed(self.derived.items()):  # a feature reads only earlier ones
            if name in needed:
                needed |= dict.fromkeys(feature.reads)
        return list(needed)

    def sides_for(self, names: Iterable[str]) -> list[str]:
        needed = set(self.closure(names))
        return [side for side in self.sides if needed & self.side_columns(side).keys()]

    def with_history(self, features: Mapping[str, HistoryFeature], paces: tuple[Pace, ...] = ()) -> Schema:
        """With these features too."""
        names = tuple(dict.fromkeys([*self.features, *features]))
        return structs.replace(self, features=names, history={**self.history, **features}, paces=paces)

    def history_for(self, names: Iterable[str]) -> dict[str, HistoryFeature]:
        return {name: self.history[name] for name in self.closure(names) if name in self.history}

    def columns_for(
        self, names: Iterable[str], supplied_sides: Iterable[str] = (), *, supplies_history: bool = False
    ) -> list[str]:
        """The columns a table must have to give these features. It may supply side and history columns itself."""
        needed = self.closure(names)
        columns = [name for name in needed if name in self.types]
        supplied = set(supplied_sides)
        for side in self.sides_for(needed):
            if side in supplied:
                columns += [name for name in self.side_columns(side) if name in needed]
            else:
                columns += [*self.sides[side].on, *([self.time] if self.time else [])]
        for name, feature in self.history_for(needed).items():
            assert self.time
            columns += [name] if supplies_history else [*row_columns(feature), self.time]
        return list(dict.fromkeys(columns))

    def training_columns(self) -> list[str]:
        """The columns that training reads, except the target's."""
        extras = [name for name in (self.group, self.weight) if name]
        return list(dict.fromkeys([*self.identity, *extras, *self.columns_for(self.features)]))

    def snapshot_columns(self) -> list[str]:
        """Those, and the columns that only describe the rows, which a file may lack."""
        joining = [name for join in self.events.values() for name in join.on]
        return list(dict.fromkeys([*self.training_columns(), *self.entities, *self.segments, *joining]))
