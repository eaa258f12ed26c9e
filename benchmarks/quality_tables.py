"""The tables of the learning benchmarks, and regrow's learning as its flow runs it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import cut_holdout
from regrow.evaluate.metrics import get_metric
from regrow.learn.learner import Learner
from regrow.learn.search.warm_start import WarmStart
from regrow.learn.settings import LearnSettings
from regrow.score.scorer import Scorer
from regrow.tables.io.reading import read_raw
from regrow.tables.kinds import Task, words_among
from regrow.tables.parse.inference import infer_options, infer_types
from regrow.tables.schema.preparing import parse_table

_SAMPLED = 10


@dataclass(frozen=True)
class Table:
    name: str
    task: Task
    frame: pd.DataFrame
    target: np.ndarray
    classes: int

    @classmethod
    def all_in(cls, folder: Path, names: Sequence[str] | None) -> Iterator[Self]:
        sets = json.loads((folder / "sets.json").read_text())
        for name in names or sets:
            entry = sets[name]
            frame = pd.read_parquet(folder / entry["file"]).drop(columns=entry["drop"])
            target, labels = frame.pop(entry["target"]), ()
            if entry["task"] != "regression":
                target, labels = pd.factorize(target, sort=True)
            yield cls(name, entry["task"], frame, np.asarray(target, float), len(labels))

    def split(self, seed: int) -> list[np.ndarray]:
        """The known rows and the unseen quarter. Seed 10 gives the split of the text tables' reference figures."""
        rows, strata = np.arange(len(self.frame)), self.target if self.classes else None
        if seed == _SAMPLED:
            unseen = pd.Series(rows).sample(frac=0.25, random_state=seed).to_numpy()
            return [np.setdiff1d(rows, unseen), unseen]
        return train_test_split(rows, test_size=0.25, random_state=seed, stratify=strata)

    def loss(self, rows: np.ndarray, predictions: np.ndarray) -> float:
        return get_metric(None, self.task)(self.target[rows], predictions)

    def with_noise(self, columns: int) -> Self:
        """Numbers, and one column in five of categories."""
        random, rows = np.random.default_rng(0), len(self.frame)
        noise = {
            f"noise {number}": random.normal(size=rows) if number % 5 else random.choice([*"abcdefgh"], rows)
            for number in range(columns)
        }
        return replace(self, frame=pd.concat([self.frame, pd.DataFrame(noise)], axis=1))

    def for_peers(self, rows: np.ndarray) -> pd.DataFrame:
        """With text as categories, and names that LightGBM accepts."""
        frame = self.frame.set_axis([f"c{place}" for place in range(self.frame.shape[1])], axis=1)
        for name in frame.select_dtypes(exclude="number"):
            is_date = pd.api.types.infer_dtype(frame[name]).startswith("date")
            frame[name] = frame[name].astype("datetime64[ns]" if is_date else "category")
        return frame.assign(target=self.target).iloc[rows].reset_index(drop=True)


def learn(
    table: Table, rows: np.ndarray, budget: float, seed: int, warm_start: WarmStart | None = None
) -> tuple[Learner, Scorer, Callable[[pd.DataFrame], np.ndarray]]:
    """The learner, its final model, and a function that scores a frame with that."""
    raw = read_raw(table.frame.iloc[rows])
    types = {name: kind for name, kind in infer_types(raw).items() if kind != "text"}
    options = infer_options(raw, types=types)
    known = Dataset(
        table.task,
        parse_table(raw, types, options).table,
        table.target[rows],
        table.classes,
        words=words_among(types),
    )
    learner = Learner(
        known.take(cut_holdout(known, 0.2, seed)[0]),
        LearnSettings(budget=budget, threads=1, seed=seed),
        get_metric(None, table.task),
        final_rows=len(known),
        warm_start=warm_start,
    )
    learner.baselines()
    learner.tune()
    learner.select()
    learner.train()
    scorer = learner.refit(known)
    needed = {name: types[name] for name in scorer.preprocessing.encoder.inputs}
    return (
        learner,
        scorer,
        lambda frame: scorer.predict(parse_table(read_raw(frame), needed, options).table, 1),
    )
