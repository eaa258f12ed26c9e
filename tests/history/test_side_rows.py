import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from regrow.score.inputs import Inputs
from regrow.tables.io.reading import read_raw
from regrow.tables.options import ReadOptions
from regrow.tables.schema.preparing import parse_table
from regrow.tables.schema.schema import Schema, SideJoin, Target

NAMES = ("sky_heat", "sky_look")


@pytest.mark.parametrize("zone", [None, "Europe/Paris", "numbers"])
@pytest.mark.parametrize("max_age", [None, 2])
def test_a_request_gets_the_side_row_that_a_table_does(zone, max_age):
    random, is_dated = np.random.default_rng(0), zone != "numbers"
    unit = 3600 if is_dated else 1

    def table(count, places):
        hours = random.integers(0, 24, count) / 2  # through the night in which the clocks go back
        times = pd.Timestamp("2024-10-26 21:00") + pd.to_timedelta(hours, "h") if is_dated else hours
        return pd.DataFrame({"at": times, "place": random.choice(places, count)})

    kinds = {"heat": "number", "look": "category"}
    types = {"at": "datetime" if is_dated else "number", "place": "category"}
    join = SideJoin("", ("place",), "at", kinds, 1.5 * unit, max_age and max_age * unit)
    options = ReadOptions(time_zone=zone if is_dated else None)
    schema = Schema(
        types=types,
        target=Target("y", "regression"),
        features=NAMES,
        time="at",
        sides={"sky": join},
        read=options,
        format=2,
    )
    side = table(25, ["New York", "Rome"]).drop_duplicates()
    side = side.assign(
        heat=random.normal(size=len(side)), look=random.choice(["sun", "fog", None], len(side))
    )
    side = parse_table(read_raw(side), types | kinds, options).table
    inputs, rows = (
        Inputs("v1", schema, NAMES, lambda *_, **__: side, None),
        table(60, ["NEW_YORK", "Rome", "Oslo", None]),
    )

    expected = inputs.of_table(read_raw(rows))[0].to_pylist()
    found = [inputs.of_row(row) for row in pa.Table.from_pandas(rows).to_pylist()]
    quick = [
        ({name: one[name] for name in NAMES}, other)
        for one, other in zip(found, expected, strict=True)
        if one
    ]
    assert len(quick) > 45
    assert sum(one["sky_heat"] is not None for one, _ in quick) > 10
    assert [pair for pair in quick if pair[0] != pair[1]] == []
