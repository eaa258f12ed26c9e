"""Parsed tables for the tests of the checks."""

import numpy as np
import pyarrow as pa


def parsed(data):
    """A table in the three types that parsing gives."""
    table = pa.table(data)
    columns = {}
    for name in table.column_names:
        kind = table[name].type
        if pa.types.is_timestamp(kind):
            columns[name] = table[name].cast(pa.timestamp("us"))
        elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            columns[name] = table[name].cast(pa.float64())
        else:
            columns[name] = table[name].cast(pa.string())
    return pa.table(columns)


def types_of(table):
    kinds = {pa.float64(): "number", pa.string(): "category", pa.timestamp("us"): "datetime"}
    return {field.name: kinds[field.type] for field in table.schema}


def customers(rows, seed=0, first_id=0):
    rng = np.random.default_rng(seed)
    return parsed(
        {
            "number": first_id + rng.permutation(rows),
            "age": rng.normal(45, 12, rows).round(),
            "spend": rng.lognormal(4, 1, rows),
            "score": rng.normal(size=rows),
            "rating": pa.array(rng.integers(1, 6, rows), mask=rng.random(rows) < 0.3),
            "plan": rng.choice(["basic", "plus", "gold"], rows, p=[0.6, 0.3, 0.1]),
            "churn": rng.choice(["no", "yes"], rows, p=[0.8, 0.2]),
        }
    )


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))


def with_cells(table, name, cells):
    values = table[name].to_pylist()
    for row, value in cells.items():
        values[row] = value
    return replaced(table, name, values)
