"""Small made-up tables in which history matters, for the demo and the manual's recipes."""

from pathlib import Path

import numpy as np
import pandas as pd

_START = pd.Timestamp("2024-01-01")


def orders(customers: int = 500, days: int = 360) -> pd.DataFrame:
    """A shop's log. Each customer orders at a pace of their own, until they leave."""
    random = np.random.default_rng(0)
    joined = random.uniform(-100, days - 30, customers).clip(0)
    stay = np.minimum(random.exponential(250, customers), days - joined)
    customer = np.repeat(np.arange(customers), 1 + random.poisson(stay * random.gamma(2, 0.04, customers)))
    placed = joined[customer] + random.random(len(customer)) * stay[customer]
    rows = {
        "placed": _times(placed),
        "customer": [f"C{number:04}" for number in customer],
        "channel": random.choice(["app", "web", "phone"], len(customer)),
        "amount": random.lognormal(random.normal(3.5, 0.6, customers)[customer], 0.3).round(2),
    }
    return pd.DataFrame(rows).sort_values("placed", ignore_index=True)


def sales(stores: int = 4, items: int = 6, days: int = 200) -> pd.DataFrame:
    """Daily units. Each item has its trend and its whims, and weekends and promotions sell more."""
    random = np.random.default_rng(1)
    walks = random.normal(random.normal(0.003, 0.004, items), 0.02, (days, stores, items)).cumsum(axis=0)
    promoted, is_weekend = random.random(walks.shape) < 0.1, (np.arange(days) % 7 > 4)[:, None, None]
    units = random.poisson(
        np.exp(random.normal(4, 0.5, (stores, items)) + walks + 0.4 * promoted + 0.3 * is_weekend)
    )
    names = [_times(np.arange(days)), [f"S{n}" for n in range(stores)], [f"I{n}" for n in range(items)]]
    index = pd.MultiIndex.from_product(names, names=["day", "store", "item"])
    return pd.DataFrame({"promoted": promoted.ravel(), "units": units.ravel()}, index).reset_index()


def payments(count: int = 12_000, cards: int = 200, terminals: int = 100, days: int = 120) -> pd.DataFrame:
    """Some terminals are skimmed for a month, and some cards are stolen and used for large amounts."""
    random = np.random.default_rng(2)
    paid = np.sort(random.uniform(0, days, count))
    card, terminal = random.integers(cards, size=count), random.integers(terminals, size=count)
    since_skimmed = paid - random.uniform(-30, 900, terminals)[terminal]
    since_stolen = paid - random.uniform(0, 300, cards)[card]
    is_skimmed = (since_skimmed > 0) & (since_skimmed < 30) & (random.random(count) < 0.6)
    is_stolen = (since_stolen > 0) & (since_stolen < 14) & (random.random(count) < 0.5)
    amount = random.lognormal(random.normal(3.5, 0.8, cards)[card], 0.25) * np.where(is_stolen, 3, 1)
    rows = {
        "payment": [f"P{number:05}" for number in range(count)],
        "paid": _times(paid),
        "card": [f"K{number}" for number in card],
        "terminal": [f"T{number}" for number in terminal],
        "amount": amount.round(2),
        "fraud": (is_skimmed | is_stolen).astype(int),
    }
    return pd.DataFrame(rows)


def write_tables(folder: Path) -> None:
    """Each table, with its last part in a file of its own."""
    log, sold, paid = orders(), sales(), payments()
    is_late_order = log["placed"] >= _START + pd.Timedelta(days=300)
    is_last_week = sold["day"] > sold["day"].max() - pd.Timedelta(days=7)
    is_last_day = paid["paid"] >= paid["paid"].max().floor("D")
    # Chargebacks take a week, so the export has none for its last week.
    is_reported = (paid["fraud"] == 1) & (paid["paid"] < paid["paid"].max().floor("D") - pd.Timedelta(days=8))
    tables = {
        "orders": log[~is_late_order],
        "later_orders": log[is_late_order],
        "sales": sold[~is_last_week],
        "next_week": sold[is_last_week].drop(columns="units"),
        "payments": paid.assign(fraud=paid["fraud"].astype("Int64").where(is_reported))[~is_last_day],
        "chargebacks": paid.loc[(paid["fraud"] == 1) & ~is_reported & ~is_last_day, ["payment", "fraud"]],
        "today": paid[is_last_day].drop(columns="fraud"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)


def _times(days: np.ndarray) -> pd.DatetimeIndex:
    return (_START + pd.to_timedelta(days, "D")).floor("s")
