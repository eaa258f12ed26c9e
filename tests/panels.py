"""Tables of entities that come back month after month."""

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.gap import Gap

DAY = 86_400
START = 1_700_006_400


def shops(months, *, first=0, count=90):
    """Sales follow the shop's own size, the price and the region."""
    size = np.random.default_rng(0).gamma(9, 10, count)
    tables = []
    for month in range(first, first + months):
        random = np.random.default_rng(month + 1)
        price, region = random.normal(size=count).round(3), np.arange(count) % 3
        table = {
            "shop": [f"s{number}" for number in range(count)],
            "month": pd.Timestamp("2022-01-01") + pd.DateOffset(months=month),
            "region": np.array(["north", "south", "west"])[region],
            "price": price,
            "sales": (100 + size - 20 * price + 10 * region + random.normal(0, 5, count)).round(2),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def panel(values, *, step=DAY, gap=None, classes=0):
    """A dataset from a matrix of labels, with a row for each period and a column for each entity."""
    period, entity = (index.ravel() for index in np.indices(values.shape))
    noise = np.random.default_rng(0).normal(size=values.size)
    return Dataset(
        "binary" if classes else "regression",
        pa.table({"noise": noise}),
        values.ravel().astype(float),
        classes,
        times=START + step * period.astype(float),
        gap=gap or Gap(),
        entities=entity,
    )
