"""How closely learning keeps to its budget, on made-up tables of awkward shapes.

python benchmarks/budgets.py [--budgets 2 10]
"""

import argparse

import numpy as np
import pandas as pd
from quality_tables import Table, learn

SHAPES = {
    "200 rows": (200, 10, 2),
    "2,000,000 rows": (2_000_000, 15, 2),
    "26 classes": (50_000, 16, 26),
    "2,000 columns": (5000, 2000, 2),
}


def made_up(name: str, rows: int, columns: int, classes: int) -> Table:
    random = np.random.default_rng(0)
    values = random.normal(size=(rows + 5000, columns))
    signal = (
        values[:, 0]
        + np.sin(2 * values[:, 1])
        + values[:, 2] * values[:, 3]
        + random.normal(0, 0.5, len(values))
    )
    target = pd.qcut(signal, classes, labels=False).astype(float)
    return Table(
        name,
        "binary" if classes == 2 else "multiclass",
        pd.DataFrame(values).add_prefix("x"),
        target,
        classes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--budgets", nargs="+", type=float, default=[2, 10])
    budgets = parser.parse_args().budgets
    for name, shape in SHAPES.items():
        table = made_up(name, *shape)
        known, unseen = np.split(np.arange(len(table.frame)), [shape[0]])
        for budget in budgets:
            learner, _, predict = learn(table, known, budget, 0)
            share = table.loss(unseen, predict(table.frame.iloc[unseen])) / np.log(table.classes)
            print(
                f"{name:>15}, {budget:g} s: took {learner.spent:.2f} s; {share:.0%} of a constant's loss",
                flush=True,
            )


if __name__ == "__main__":
    main()
