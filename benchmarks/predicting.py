"""How much of the scorer's speed reaches users: frames, single rows and `regrow predict`, against LightGBM.

    python benchmarks/predicting.py DATA_FOLDER [--cache FOLDER] [--threads N] [--clock cpu]

Each model is an LGBMClassifier fitted on a frame with categories, which a regrow project then adopts, so
both sides score the same trees. Every timing is preceded or followed by a check that the answers are equal.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import regrow

FRAME_ROWS, SMALL_ROWS, SINGLE_ROWS = 100_000, 1_000, 200
USUAL_SCRIPT = """
import sys
import lightgbm, numpy, pandas
model, source, output, threads = sys.argv[1:]
booster = lightgbm.Booster(model_file=model)
is_csv, names = source.endswith(".csv"), booster.feature_name()
frame = pandas.read_csv(source, usecols=names) if is_csv else pandas.read_parquet(source, columns=names)
frame = frame[names].astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
probability = booster.predict(frame, num_threads=int(threads))
scores = pandas.DataFrame({"prediction": numpy.where(probability >= 0.5, 1, 0), "probability": probability})
scores.to_csv(output, index=False) if is_csv else scores.to_parquet(output)
"""


def flights(data: Path) -> pd.DataFrame:
    table = pd.read_parquet(data / "bench/nyc_flights.parquet").dropna(subset="arr_delay")
    known = ["month", "day", "sched_dep_time", "sched_arr_time", "carrier", "origin", "dest", "distance"]
    return table[[*known, "dep_delay"]].assign(label=(table["arr_delay"] > 10).astype(int))


def adult(data: Path) -> pd.DataFrame:
    table = pd.read_parquet(data / "bench/adult.parquet").rename(columns=lambda name: name.replace("-", "_"))
    return table.drop(columns="income").assign(label=table["income"].str.startswith(">").astype(int))


@dataclass(frozen=True)
class Case:
    table: Callable[[Path], pd.DataFrame]
    trees: int
    leaves: int

    @property
    def name(self) -> str:
        return f"{self.table.__name__}-{self.trees}x{self.leaves}"


CASES = [Case(adult, 100, 31), Case(flights, 500, 63)]


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def prepare(case: Case, data: Path, folder: Path, rows: int) -> None:
    """The classifier, the project that adopted it, and the files to score."""
    folder.mkdir(parents=True, exist_ok=True)
    table = case.table(data)
    if not (folder / "classifier.pickle").exists():
        learning = table.sample(min(len(table), 50_000), random_state=0)
        classifier = LGBMClassifier(n_estimators=case.trees, num_leaves=case.leaves, n_jobs=1, verbose=-1)
        classifier.fit(with_categories(learning.drop(columns="label")), learning["label"])
        classifier.booster_.save_model(folder / "model.txt")
        learning.to_parquet(folder / "learning.parquet", index=False)
        for step in (
            ["init", folder / "learning.parquet", "--target", "label"],
            ["ingest", folder / "learning.parquet"],
            ["adopt", folder / "model.txt", "--trained-until", "2020-01-01"],
        ):
            command("-m", "regrow", *step, "--project", folder)
        (folder / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    for count in (SMALL_ROWS, FRAME_ROWS, rows):
        if not (folder / f"{count}.parquet").exists():
            sample = table.drop(columns="label").sample(count, replace=True, random_state=1)
            sample.to_csv(folder / f"{count}.csv", index=False)
            sample.to_parquet(folder / f"{count}.parquet", index=False)


def cpu_clock() -> float:
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


@dataclass(frozen=True)
class Bench:
    folder: Path
    threads: int
    clock: Callable[[], float]

    def seconds(self, work: Callable[[], object], repeats: int) -> float:
        """The best of several runs."""
        times = []
        for _ in range(repeats):
            start = self.clock()
            work()
            times.append(self.clock() - start)
        return min(times)

    def in_process(self) -> Iterator[tuple[str, float, float]]:
        """LightGBM is given its categories ready made; regrow is given text."""
        classifier = pickle.loads((self.folder / "classifier.pickle").read_bytes())
        classifier.set_params(n_jobs=self.threads)
        model = regrow.load(self.folder)
        frame = pd.read_parquet(self.folder / f"{FRAME_ROWS}.parquet")
        typed = with_categories(frame)
        np.testing.assert_allclose(model.predict_proba(frame), classifier.predict_proba(typed), atol=1e-12)
        yield (
            f"frame of {FRAME_ROWS:,} rows",
            self.seconds(lambda: model.predict(frame, threads=self.threads), 5),
            self.seconds(lambda: classifier.predict_proba(typed), 2),
        )
        rows = frame[:SINGLE_ROWS].to_dict("records")
        frames = [typed[row : row + 1] for row in range(SINGLE_ROWS)]
        singly = [model.predict_proba(row) for row in rows]
        np.testing.assert_allclose(singly, classifier.predict_proba(typed[:SINGLE_ROWS]), atol=1e-12)
        yield (
            "one row",
            self.seconds(lambda: [model.predict(row) for row in rows], 5) / SINGLE_ROWS,
            self.seconds(lambda: [classifier.predict_proba(row) for row in frames], 2) / SINGLE_ROWS,
        )

    def whole_process(self, rows: int, suffix: str) -> tuple[str, float, float]:
        source = self.folder / f"{rows}{suffix}"
        ours, theirs = (self.folder / f"{name}{suffix}" for name in ("ours", "theirs"))
        predict = ["predict", source, "-o", ours, "--project", self.folder, "--threads", self.threads]
        script = [USUAL_SCRIPT, self.folder / "model.txt", source, theirs, self.threads]
        times = (
            self.seconds(lambda: command("-m", "regrow", *predict), 3),
            self.seconds(lambda: command("-c", *script), 3 if rows <= SMALL_ROWS else 1),
        )
        read = pd.read_csv if suffix == ".csv" else pd.read_parquet
        np.testing.assert_allclose(read(ours)["probability"], read(theirs)["probability"], atol=1e-12)
        return f"process, {rows:,} rows of {suffix[1:]}", *times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds bench/")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "regrow-predicting"))
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the large files")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args()
    results = []
    print("| model | call | regrow | LightGBM | ratio |\n| --- | --- | ---: | ---: | ---: |")
    for case in CASES:
        folder = options.cache.absolute() / case.name
        prepare(case, options.data, folder, options.rows)
        incumbent = Bench(folder, options.threads, cpu_clock if options.clock == "cpu" else time.perf_counter)
        files = [(SMALL_ROWS, ".csv"), (options.rows, ".csv"), (options.rows, ".parquet")]
        for call, ours, theirs in [
            *incumbent.in_process(),
            *(incumbent.whole_process(*file) for file in files),
        ]:
            times = " | ".join(f"{seconds * 1e3:,.3f} ms" for seconds in (ours, theirs))
            print(f"| {case.name} | {call} | {times} | {theirs / ours:.1f}x |", flush=True)
            results.append({"model": case.name, "call": call, "regrow": ours, "lightgbm": theirs})
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
