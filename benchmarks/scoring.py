"""Rows a second of the Forest against LightGBM and other runtimes, and a check that its scores are exact.

    python benchmarks/scoring.py DATA_FOLDER                  # against LightGBM
    python benchmarks/scoring.py DATA_FOLDER --peer-python peers/bin/python \\
        --peers tl2cgen lleaves onnx onedal

lleaves needs an older llvmlite than numba does, so the peers live in an environment of their own:

    uv venv peers
    uv pip install -p peers lightgbm pandas tl2cgen lleaves 'llvmlite<0.45' setuptools \\
        onnxruntime onnxmltools scikit-learn-intelex

Trained models and the peers' builds are kept in --cache. The first run with lleaves takes many minutes.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import platformdirs
import scoring_peers
from scoring_models import CASES, prepare

from regrow.score.forest import Forest
from regrow.score.parity import disagreement

_POOL_ROWS = 50_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds bench/ and seeds/")
    parser.add_argument("--models", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 100, 10_000, 1_000_000])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peers", nargs="+", choices=list(scoring_peers.SCORERS)[2:], default=[])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("regrow") / "benchmarks")
    parser.add_argument(
        "--longest",
        type=float,
        default=2,
        help="seconds: a call that would take longer is timed on fewer rows (10,000 or more), and marked ~",
    )
    parser.add_argument("--patience", type=float, help="seconds to wait for one scorer on one model")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    return parser.parse_args()


def check(path: Path, rows: np.ndarray) -> str:
    """Stops the benchmark unless raw scores are LightGBM's to the bit. Returns a line about the model."""
    text = path.read_text()
    exact = lightgbm.Booster(model_str=text).predict(rows[:10_000], raw_score=True, num_threads=1)
    forest = Forest.from_text(text)
    if forest.predict(rows[:10_000], raw_score=True).tobytes() != exact.tobytes():
        sys.exit(f"{path.stem}: raw scores differ from LightGBM's.")
    if problem := disagreement(forest, text, rows):
        sys.exit(f"{path.stem}: {problem}")
    start = time.perf_counter()
    Forest.from_lightgbm(path).predict(rows[:100])
    return f"{forest!r}; raw scores equal to the bit; read and ready in {time.perf_counter() - start:.2f} s"


def run_scorer(scorer: str, model: Path, matrix: Path, options: argparse.Namespace) -> dict[str, Any] | str:
    """Its measurements, or why there are none: it is not installed, or cannot take this model."""
    request = {"scorer": scorer, "model": str(model), "matrix": str(matrix)}
    request |= {name: getattr(options, name) for name in ("sizes", "threads", "longest", "cpu_time")}
    python = options.peer_python if scorer in options.peers else sys.executable
    command = [python, scoring_peers.__file__, json.dumps(request)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=options.patience)
    except subprocess.TimeoutExpired:
        return f"not built and timed within {options.patience:g} s"
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    if scorer not in options.peers:
        sys.exit(done.stderr)
    return (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1][:100]


def print_line(label: str, cells: list[str]) -> None:
    print(f"  {label:<36}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def compare(name: str, scratch: Path, options: argparse.Namespace) -> dict[str, np.ndarray]:
    """Print one model's table. Returns the Forest's speed-ups at each size."""
    model, table = prepare(name, options.data, options.cache)
    rows = table[np.random.default_rng(0).integers(len(table), size=_POOL_ROWS)]
    matrix = scratch / "rows.npy"
    np.save(matrix, rows)
    print(f"\n{name}: {check(model, rows)}")
    print_line("rows a second, in calls of", [*(f"{size:,}" for size in options.sizes), "largest error"])
    seconds = {}
    for scorer in ["regrow", "lightgbm", *options.peers]:
        result = run_scorer(scorer, model, matrix, options)
        if isinstance(result, str):
            print_line(scorer, [f"not run: {result}"])
            continue
        seconds[scorer] = np.array(result["row_seconds"])
        marks = np.where(np.less(result["timed_rows"], options.sizes), "~", "")
        rates = [f"{mark}{rate:,.0f}" for mark, rate in zip(marks, 1 / seconds[scorer], strict=True)]
        print_line(scorer, [*rates, f"{result['error']:.0e}" if result["error"] else "0"])
    ours = seconds.pop("regrow")
    gains = {"LightGBM": seconds["lightgbm"] / ours}
    if options.peers:
        gains["the fastest peer"] = np.min(list(seconds.values()), axis=0) / ours
    for rival, gain in gains.items():
        print_line(f"against {rival}", [f"{value:.1f}x" for value in gain])
    return gains


def main() -> None:
    options = parse_arguments()
    options.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        gains = [compare(name, Path(scratch), options) for name in options.models]
    print(f"\nAll {len(gains)} models, on {options.threads} thread(s):")
    for rival in gains[0]:
        by_size = np.array([gain[rival] for gain in gains]).T
        for label, summary in (("mean", statistics.geometric_mean), ("least", min)):
            print_line(f"against {rival}, {label}", [f"{summary(values):.1f}x" for values in by_size])
    print("The mean is geometric. Errors are in predictions, relative to the largest of LightGBM's.")


if __name__ == "__main__":
    main()
