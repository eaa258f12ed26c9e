"""Made-up tables of any length, for the benchmarks of size and of overhead."""

import os
from pathlib import Path
from typing import NamedTuple

import duckdb

_ORDERS = """
WITH drawn AS (
    SELECT i AS id, TIMESTAMP '2020-01-01' + to_seconds(i * 10) AS placed,
           'shop ' || floor(2000 * random() ** 2)::INT AS shop, 'region ' || floor(30 * random())::INT AS region,
           ['web', 'app', 'phone'][1 + floor(3 * random())::INT] AS channel,
           CASE WHEN random() < 0.9 THEN 'plan ' || floor(6 * random())::INT END AS plan,
           18 + floor(70 * random())::INT AS age, floor(20 * random() ** 3)::INT AS visits,
           floor(3000 * random())::INT AS days, (random() < 0.3)::INT AS member,
           round(500 * random() ** 2, 2) AS spend, round(random(), 3) AS discount, random() AS affinity,
           CASE WHEN random() < 0.8 THEN round(100 * random(), 1) END AS distance, round(9 * random(), 2) AS weight
    FROM range($first, $last) numbers(i)
)
SELECT *, random() < 1 / (1 + exp(2 - spend / 200 + visits / 6 - affinity * (channel = 'app')::INT
                                  - hash(shop) % 10 / 9 + sin(age / 9))) AS returned
FROM drawn
"""
_NUMBERS = f"""
WITH drawn AS (SELECT {", ".join(f"random() AS x{place}" for place in range(19))} FROM range($first, $last))
SELECT *, x0 * x1 + sin(9 * x2) + (x3 > x4)::INT + random() AS y FROM drawn
"""
_LOANS = """
WITH drawn AS (
    SELECT 'L-' || lpad(i::VARCHAR, 9, '0') AS loan, TIMESTAMP '2015-01-01' + to_minutes(i * 3) AS signed,
           round(1000 + 40000 * random() ** 2, -1) AS amount, round(4 + 20 * random(), 2) AS rate,
           [12, 36, 60][1 + floor(3 * random())::INT] AS months, chr(65 + floor(7 * random() ** 2)::INT) AS grade,
           'branch ' || floor(300 * random())::INT AS branch, if(random() < 0.4, 'yes', 'no') AS owner,
           CASE WHEN random() < 0.85 THEN round(exp(9.5 + 2 * random())) END AS income,
           DATE '1950-01-01' + floor(16000 * random())::INT AS born, floor(9 * random() ** 4)::INT AS inquiries
    FROM range($first, $last) numbers(i)
)
SELECT *, random() < 1 / (1 + exp(3 - rate / 12 - inquiries / 4 - amount / coalesce(income, 30000))) AS defaulted
FROM drawn
"""


class MadeUp(NamedTuple):
    query: str
    roles: dict[str, str]

    @property
    def options(self) -> list[str]:
        """For `regrow init` or a first `regrow train`."""
        return [word for role, column in self.roles.items() for word in (f"--{role}", column)]

    def write(self, path: Path, first: int, last: int) -> Path:
        """These rows as CSV or Parquet, unless the file is there."""
        if not path.exists():
            with duckdb.connect() as connection:
                connection.execute("SET enable_progress_bar = false")
                rows = connection.sql(self.query.replace("$first", str(first)).replace("$last", str(last)))
                (rows.write_csv if path.suffix == ".csv" else rows.write_parquet)(str(path))
            os.utime(path, (0, 0))  # regrow waits for a fresh file to settle
        return path


TABLES = {
    "orders": MadeUp(_ORDERS, {"target": "returned", "key": "id", "time": "placed"}),
    "numbers": MadeUp(_NUMBERS, {"target": "y"}),
    "loans": MadeUp(_LOANS, {"target": "defaulted", "key": "loan", "time": "signed"}),
}
