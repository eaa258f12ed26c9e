"""History features by their definition: for each row, a filter over all rows. Also random worlds to try them on."""

import math
import operator

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.history.computing import History
from regrow.history.sources import LABEL, TIME, Source
from regrow.tables.schema.history_features import Aggregate, Arithmetic, Grouping
from regrow.tables.schema.schema import EventJoin, Schema, Target

DAY, HOUR = 86_400, 3600
OPERATORS = {
    "-": operator.sub,
    "+": operator.add,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else math.nan,
}


class World:
    """Rows and events in no order, with ties, gaps, missing cells and entities that only one table has."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        dated = seed % 3 > 0
        self.unit, start = (12 * HOUR, 1_706_400_000) if dated else (0.25, -3)
        delay, horizon, lag = (float(random.choice([0, 1, 4]) * self.unit) for _ in range(3))
        types = {
            "t": "datetime" if dated else "number",
            "a": "category",
            "b": "category",
            "n": "number",
            "x": "number",
            "y": "number",
        }
        self.schema = Schema(
            types=types,
            target=Target("y", "regression"),
            features=("t", "a", "b", "n", "x"),
            time="t",
            label_delay=delay,
            horizon=horizon,
            events={"orders": EventJoin(("a", "n"), "at", {"x": "number", "b": "category"}, lag)},
        )

        def table(count, names):
            cells = {
                "a": random.choice(list(names), count).astype(object),
                "b": random.choice(list("pqrs"), count).astype(object),
                "n": random.integers(2, size=count).astype(float),
                "x": random.normal(size=count).round(1),
                "y": random.integers(-2, 6, count).astype(float),
            }
            frame = pd.DataFrame(cells).mask(random.random((count, 5)) < 0.1)
            return frame.assign(t=start + self.unit * random.integers(24, size=count).astype(float))

        self.rows, self.events = table(45, "pqru"), table(40, "pqrz").drop(columns="y")

    def features(self):
        unit, dated = self.unit, self.schema.dated
        groupings = [
            Grouping(),
            Grouping(by=("a",)),
            Grouping(by=("a", "n")),
            Grouping("orders", ("a", "n")),
            Grouping("orders", ("a",)),
            Grouping("orders"),
        ]
        groupings += [Grouping(by=("a",), other="b", opposed=opposed) for opposed in (True, False)]
        groupings += [
            Grouping(by=("n",), calendar=("hour",)),
            Grouping(calendar=("weekday",)),
            Grouping(calendar=("month", "day")),
        ] * dated
        spans = [
            {},
            {"window": 3 * unit},
            {"times": 1},
            {"times": 3},
            {"window": 5 * unit, "earlier": 2 * unit},
        ]
        found = []
        for grouping in groupings:
            values = ["x", Arithmetic("x", "*", "n"), *["y"] * (grouping.events is None)]
            for statistic in ("count", "sum", "mean", "min", "max", "since last", "since first"):
                options = [*spans, *[{"half_life": 4 * unit}] * 2 * (statistic in ("count", "sum", "mean"))]
                value = (
                    None
                    if statistic.startswith("since")
                    else self.pick([*values, *[None] * (statistic == "count")])
                )
                found.append(Aggregate(grouping, statistic, value, **self.pick(options)))
            if not grouping.other:
                found += [
                    Aggregate(grouping, "distinct", "b", **self.pick(spans)),
                    Aggregate(grouping, "mean", "b", "q", **self.pick(spans)),
                ]
        level = Aggregate(Grouping(by=("a",)), "mean", "y", times=2)
        return [
            *found,
            Aggregate(Grouping("orders", ("a",)), "distinct", "at", window=6 * unit),
            Arithmetic("x", "/", level),
            Aggregate(Grouping(), "mean", Arithmetic("y", "-", level), half_life=2 * unit),
        ]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def history(self, rows=None, events=None):
        rows, events = self.rows if rows is None else rows, self.events if events is None else events
        return History(self.schema, {None: Source(as_table(rows)), "orders": Source(as_table(events))})

    def is_known(self, times, now, *, source=None, of_labels=False):
        schema = self.schema
        delay = schema.events[source].lag if source else schema.label_delay * of_labels
        return (times < now - schema.horizon) & (times <= now - schema.horizon - delay)

    def expected(self, term, row):
        if isinstance(term, str):
            return row[term]
        if isinstance(term, Arithmetic):
            return OPERATORS[term.operator](self.expected(term.left, row), self.expected(term.right, row))
        source, of_labels = term.grouping.events, "'y'" in repr(term.value)
        now = row["t"] - term.earlier

        def is_known(time, by):
            return self.is_known(time, by, source=source, of_labels=of_labels)

        pairs = [
            (other["t"], value)
            for other in (self.events if source else self.rows).to_dict("records")
            for sign in self._signs(term.grouping, row, other)
            if is_known(other["t"], now) and not (term.window and is_known(other["t"], now - term.window))
            if not pd.isna(value := self._value(term, other, sign))
        ]
        if term.times:
            latest = sorted({time for time, _ in pairs})[-term.times :]
            pairs = [pair for pair in pairs if pair[0] in latest]
        times, values = [time for time, _ in pairs], [value for _, value in pairs]
        if term.statistic == "distinct":
            return len(set(values))
        delay = self.schema.events[source].lag if source else self.schema.label_delay * of_labels
        ages = now - self.schema.horizon - delay - np.array(times)
        weights = 0.5 ** (ages / term.half_life) if term.half_life else np.ones(len(times))
        if term.statistic in ("count", "sum"):
            return weights.sum() if term.statistic == "count" else weights @ values
        if not pairs:
            return math.nan
        unit = DAY if self.schema.dated else 1
        return {
            "mean": np.average(values, weights=weights),
            "min": min(values),
            "max": max(values),
            "since last": (row["t"] - max(times)) / unit,
            "since first": (row["t"] - min(times)) / unit,
        }[term.statistic]

    def _value(self, term, other, sign):
        if term.value is None:
            return 1
        value = other["t"] if term.value == "at" else self.expected(term.value, other)
        if term.equals is not None:
            return value if pd.isna(value) else float(value == term.equals)
        return value if sign == 1 else -value

    def _signs(self, grouping, row, other):
        """One for each way in which the other row belongs to this row's entity."""
        stamps = [pd.Timestamp(each["t"], unit="s") for each in (row, other)] if grouping.calendar else []
        parts = ({"weekday": "day_of_week"}.get(part, part) for part in grouping.calendar)
        if all(getattr(stamps[0], part) == getattr(stamps[1], part) for part in parts):
            if all(not pd.isna(row[name]) and row[name] == other[name] for name in grouping.by):
                yield 1
            if grouping.other and not pd.isna(row["a"]) and row["a"] == other[grouping.other]:
                yield -1 if grouping.opposed else 1


def as_table(frame):
    columns = {
        name: pa.array(frame[name], pa.string() if name in "ab" else pa.float64(), from_pandas=True)
        for name in "abnx"
    }
    return pa.table(
        columns | {TIME: frame["t"].to_numpy()} | ({LABEL: frame["y"].to_numpy()} if "y" in frame else {})
    )
