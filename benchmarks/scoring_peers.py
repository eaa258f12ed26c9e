"""Times one scorer on one model. scoring.py runs it in whichever Python has that scorer.

Every scorer gets the input type that it is fastest with, converted before the clock starts, and returns
predictions (the link included). Successive calls get different rows, as they would in service: scoring one
row over and over lets the CPU learn its path through compiled trees.
"""

import hashlib
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]
_SECONDS_FOR_A_SIZE = 0.25
_CHECKED_ROWS = 2_000
_MOST_INLINED_NODES = 70_000  # beyond this, lleaves takes over four minutes to compile with inlining


def _regrow(model: Path, threads: int) -> Predict:
    from regrow.score.forest import Forest

    forest = Forest.from_lightgbm(model)
    return lambda rows: forest.predict(rows, threads=threads)


def _lightgbm(model: Path, threads: int) -> Predict:
    booster = lightgbm.Booster(model_file=model)
    return lambda rows: booster.predict(rows, num_threads=threads)


def _built(model: Path, suffix: str) -> Path:
    return model.with_name(f"{model.stem}-{hashlib.sha256(model.read_bytes()).hexdigest()[:8]}{suffix}")


def _tl2cgen(model: Path, threads: int) -> Predict:
    import tl2cgen
    import treelite

    library = _built(model, ".so")
    if not library.exists():  # -O3 builds for far longer and scores no faster
        trees = treelite.frontend.load_lightgbm_model(model)
        params = {"quantize": 1, "parallel_comp": 32}
        tl2cgen.export_lib(trees, "gcc", library, params, nthread=threads, options=["-O1"])
    predictor = tl2cgen.Predictor(library, nthread=threads)
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows))


def _lleaves(model: Path, threads: int) -> Predict:
    import lleaves

    compiled = lleaves.Model(model_file=str(model))
    nodes = sum(2 * int(leaves) - 1 for leaves in re.findall(r"(?m)^num_leaves=(\d+)", model.read_text()))
    compiled.compile(cache=str(_built(model, ".o")), finline=nodes < _MOST_INLINED_NODES)
    return lambda rows: compiled.predict(rows, n_jobs=threads)


def _onnx(model: Path, threads: int) -> Predict:
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    path = _built(model, ".onnx")
    if not path.exists():
        booster = lightgbm.Booster(model_file=model)
        types = [("rows", FloatTensorType([None, booster.num_feature()]))]
        path.write_bytes(
            onnxmltools.convert_lightgbm(booster, initial_types=types, zipmap=False).SerializeToString()
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    outputs = [session.get_outputs()[-1].name]
    return lambda rows: session.run(outputs, {"rows": rows})[0]


def _onedal(model: Path, threads: int) -> Predict:
    import daal4py
    from daal4py.mb import convert_model

    daal4py.daalinit(threads)
    converted = convert_model(lightgbm.Booster(model_file=model))
    return converted.predict if "objective=regression" in model.read_text() else converted.predict_proba


SCORERS = {
    "regrow": _regrow,
    "lightgbm": _lightgbm,
    "tl2cgen": _tl2cgen,
    "lleaves": _lleaves,
    "onnx": _onnx,
    "onedal": _onedal,
}


def median_seconds(predict: Predict, rows: np.ndarray, size: int, clock: Callable[[], float]) -> float:
    if size > len(rows):
        rows = np.resize(rows, (size, rows.shape[1]))
    times: list[float] = []
    stop = clock() + _SECONDS_FOR_A_SIZE
    while clock() < stop or (len(times) < 3 and sum(times) < 8 * _SECONDS_FOR_A_SIZE):
        first = len(times) % (len(rows) // size) * size
        batch = rows[first : first + size]
        start = clock()
        predict(batch)
        times.append(clock() - start)
    return statistics.median(times)


def measure(
    scorer: str, model: str, matrix: str, sizes: list[int], threads: int, longest: float, cpu_time: bool
) -> dict[str, object]:
    rows = np.load(matrix)
    expected = _lightgbm(Path(model), threads)(rows[:_CHECKED_ROWS]).reshape(_CHECKED_ROWS, -1)
    rows = rows.astype(np.float32) if scorer == "onnx" else rows
    predict = SCORERS[scorer](Path(model), threads)
    # Some return both classes of a binary model.
    found = predict(rows[:_CHECKED_ROWS]).reshape(_CHECKED_ROWS, -1)[:, -expected.shape[1] :]
    predict(rows[:1])
    start = time.perf_counter()
    predict(rows[:_CHECKED_ROWS])
    most_rows = int(longest * _CHECKED_ROWS / (time.perf_counter() - start))
    clock = time.process_time if cpu_time else time.perf_counter
    timed = [min(size, max(most_rows, 10_000)) for size in sizes]
    return {
        "row_seconds": [median_seconds(predict, rows, size, clock) / size for size in timed],
        "timed_rows": timed,
        "error": float(np.abs(found - expected).max() / np.abs(expected).max()),
    }


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
