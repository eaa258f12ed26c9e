"""How fast history is: beside Featuretools, on a large log, for one more day, and for one row.

    python benchmarks/history_speed.py DATA [--events 10000000] [--budget 30] [PART ...]

The parts are aggregates, row and log. Featuretools' seconds for the same aggregates are printed by history_peers.py.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from history_tables import load_tables, split
from scale import measure

import regrow
from regrow.history.computing import History
from regrow.history.sources import TIME, Source
from regrow.tables.schema.history_features import Aggregate, Grouping
from regrow.tables.schema.schema import EventJoin, Schema, Target

_QUIET = "[compile]\nseconds = 0\n"


def aggregates(options: argparse.Namespace) -> None:
    """Those of history_peers.py, from the same frames."""
    facts, by = load_tables(options.data)["retail_customers"], Grouping("orders", ("CustomerID",))
    rows, orders = pd.read_parquet(facts["file"]), pd.read_parquet(facts["events"])
    schema = Schema(
        types={"day": "datetime"},
        target=Target("buys", "binary"),
        features=(),
        time="day",
        events={"orders": EventJoin(by.by, "InvoiceDate", {}, 0)},
    )
    kinds = [("count", None), ("since last", None), ("distinct", "StockCode"), ("distinct", "InvoiceNo")]
    kinds += [
        (each, value) for each in ("sum", "mean", "max") for value in ("Quantity", "UnitPrice", "amount")
    ]
    features = [Aggregate(by, *kind, window=86_400 * days) for days in (28, 91, 364) for kind in kinds]

    def as_table(frame: pd.DataFrame, time: str) -> pa.Table:
        table = pa.Table.from_pandas(
            frame.assign(**{TIME: (frame[time] - pd.Timestamp(0)).dt.total_seconds()})
        )
        return table.cast(
            pa.schema(
                [
                    each.with_type(pa.string()) if each.type == pa.large_string() else each
                    for each in table.schema
                ]
            )
        )

    def compute() -> None:
        source = Source(as_table(orders.assign(amount=orders.Quantity * orders.UnitPrice), "InvoiceDate"))
        list(History(schema, {"orders": source}).compute(features, as_table(rows, "day")))

    print(f"{len(features)} aggregates of retail_customers: {min(seconds(compute) for _ in range(3)):.2f} s")


def row(options: argparse.Namespace) -> None:
    tables = load_tables(options.data)
    for name in ("retail_customers", "air", "football"):
        facts = tables[name]
        training, test = split(facts)
        told = {
            key: facts[key]
            for key in ("target", "task", "time", "label_delay", "horizon", "events")
            if key in facts
        }
        time_requests(
            name,
            _QUIET,
            training,
            training[-1000:] if name != "retail_customers" else test[:1000],
            options.budget / 3,
            **told,
        )
    flights, weather = (options.data / "bench" / f"nyc_{name}.parquet" for name in ("flights", "weather"))
    rows = pd.read_parquet(
        flights, columns=["time_hour", "origin", "carrier", "distance", "dep_delay"]
    ).dropna()[::5]
    columns = 'columns.number = ["temp", "wind_speed", "visib", "precip"]'
    sides = "".join(
        f'[side_tables.{name}]\nsource = "{weather}"\non = ["origin"]\nlag = "{lag}"\n{columns}\n'
        for name, lag in (("now", "1h"), ("earlier", "6h"))
    )
    spec = f'{_QUIET}[learn]\nselection = "none"\n{sides}'
    time_requests(
        "two side tables", spec, rows, rows[-1000:], options.budget / 3, target="dep_delay", time="time_hour"
    )


def time_requests(
    name: str, spec: str, training: pd.DataFrame, asked: pd.DataFrame, budget: float, **told: object
) -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        Path(folder, "regrow.toml").write_text(spec)
        model = regrow.train(training, project=folder, budget=budget, threads=1, **told).model
        requests = asked.to_dict("records")
        first = seconds(lambda: model.predict(requests[0]))
        each = np.array([seconds(lambda one=one: model.predict(one)) for one in requests]) * 1e3
        print(
            f"{name}: {len(model.features)} inputs, {len(model.schema.history)} of history; "
            f"one row takes {np.median(each):.3f} ms (99th percentile {np.quantile(each, 0.99):.3f}, "
            f"the first {first * 1e3:.0f})"
        )


def log(options: argparse.Namespace) -> None:
    """A year of orders by a tenth as many customers, and then two more days. Also with a tenth of that history."""
    for count in (options.events // 10, options.events):
        with tempfile.TemporaryDirectory() as folder:
            for name, size, first, days in (
                ("orders", count, 0, 365),
                *((f"day{n}", options.events // 365, 364 + n, 1) for n in (1, 2)),
            ):
                made_up_orders(size, count // 10, first, days).to_parquet(
                    path := Path(folder, f"{name}.parquet")
                )
                os.utime(path, (0, 0))
            roles = [
                "--time",
                "placed",
                "--entity",
                "customer",
                "--target",
                "count(*) = 0",
                "--within",
                "30d",
            ]
            for arguments in (
                ["train", f"{folder}/orders.parquet", *roles, "--budget", str(options.budget)],
                ["ingest", f"{folder}/day1.parquet"],
                ["ingest", f"{folder}/day2.parquet"],
                ["predict", "-o", f"{folder}/scores.parquet"],
            ):
                measure(f"{count:,} events, {arguments[0]}", *arguments, "--project", folder)


def made_up_orders(count: int, customers: int, first_day: int, days: int) -> pd.DataFrame:
    random = np.random.default_rng(first_day)
    paces = np.random.default_rng(0).gamma(1.5, size=customers) + 0.3
    customer = random.choice(customers, count, p=paces / paces.sum())
    placed = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.sort(random.integers(days * 86_400, size=count)) + first_day * 86_400, "s"
    )
    channel = pd.Categorical.from_codes(random.integers(3, size=count), ["app", "web", "phone"])
    names = pd.Categorical.from_codes(customer, [f"C{number}" for number in range(customers)])
    return pd.DataFrame(
        {
            "placed": placed,
            "customer": names,
            "channel": channel,
            "amount": random.lognormal(3, 1, count).round(2),
        }
    ).astype({"customer": str})


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=["aggregates", "row", "log"])
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--budget", type=float, default=30)
    given = parser.parse_intermixed_args()
    given.data = given.data.resolve()
    for part in (aggregates, row, log):
        if part.__name__ in (given.parts or [part.__name__]):
            part(given)
