"""Projects whose champion uses every kind of feature, under awkward names, and callers of their exports."""

import json
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from regrow.clock import now
from regrow.datasets.dataset import Dataset
from regrow.learn.lgbm.matrix import TrainingMatrix
from regrow.score.documents import Metadata
from regrow.score.scorer import Preprocessing
from regrow.storage.registry.state import Entry, editing_registry
from regrow.storage.registry.versions import add_version
from regrow.tables.io.reading import read_raw
from regrow.tables.options import DEFAULT_OPTIONS
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import (
    OPERATORS,
    Combination,
    LinearScore,
    Matches,
    Plain,
    TargetEncoding,
)
from regrow.tables.schema.preparing import parse_table
from regrow.tables.schema.schema import Schema, Target
from tests.projects import Folder

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
PLAN = 'plan */ "x" \\ ??/ %s 円'
LEVELS = (
    *("gold", "Basic Plan", "7", "1.5", "007", "100000", "0.002", "-3", "0", "true", "Zürich", "東京"),
    *("2024-06-30", "2024-06-30 14:05:00", 'a"b\\', "??)", "rare"),
)
TYPES = {
    "age": "number",
    "spend": "number",
    "member": "boolean",
    "joined": "datetime",
    PLAN: "category",
    "note": "words",
}
NOTES = ("Très bon café!", "not GOOD, not good", "東京の家 is 2 km away", "AB-12/x", "ไทย 🙂", "good", "…")
CLASSES = {"binary": ("stays", 'leaves "%n" é'), "multiclass": (3, 5, 8), "regression": (), "ranking": ()}
OBJECTIVES = {
    "binary": "binary",
    "multiclass": "multiclass",
    "regression": "poisson",
    "ranking": "lambdarank",
}


def raw_rows(count, seed=1):
    """Text, as in a file, with empty cells and an unseen category."""
    random = np.random.default_rng(seed)
    moments = pd.to_datetime(random.integers(-(10**15), 2 * 10**15, count), unit="us")
    rows = pd.DataFrame(
        {
            "other": "ignored",
            PLAN: random.choice([*LEVELS, "unseen"], count),
            "joined": [moment.isoformat() for moment in moments],
            "member": random.choice(["true", "FALSE"], count),
            "spend": [
                repr(value) for value in random.choice([0, 0.7 + 0.2 + 0.1, 1, 2.5, -4], count).tolist()
            ],
            "note": [" ".join(random.choice(NOTES, size)) for size in random.integers(1, 3, count)],
            "age": random.integers(18, 80, count).astype(str),
        }
    )
    return rows.mask(random.random(rows.shape) < 0.08, "")


def encoder():
    age, spend, plan = Plain("age", "number"), Plain("spend", "number"), Plain(PLAN, "category")
    crossed = tuple(code << 20 | band for code in range(0, 12) for band in range(4))
    features = (
        *(age, spend, Plain("member", "number"), Plain(PLAN, "category", len(LEVELS) - 1)),
        *(Plain("joined", part) for part in ("time", "month", "day", "weekday", "hour")),
        *(Combination((age, spend), operator) for operator in OPERATORS),
        TargetEncoding(
            (plan,), "frequency", None, ((),), tuple(range(19)), tuple(np.arange(19.0).tolist()), -1.0
        ),
        TargetEncoding(
            (plan, age), "target", None, ((), (30.0, 50.0)), crossed, tuple(np.sin(crossed).tolist()), 0.1
        ),
    )
    words, worded_plan = Plain("note", "words"), Plain(PLAN, "words")
    learned = (
        *(Combination((age, spend, Plain("joined", "day")), "/", "*"), Plain("note", "length")),
        *(LinearScore((words,), 1), LinearScore((age, plan, words, worded_plan, Plain("joined", "hour")), 2)),
        *(Matches((spend, plan, age), "residual", 0), Matches((Plain("note", "wording"),), "count")),
    )
    columns = parse_table(read_raw(raw_rows(400, 2)), TYPES, DEFAULT_OPTIONS).table
    target = np.array([len(note or "") % 3 for note in columns["note"].to_pylist()], float)
    rows = Dataset("multiclass", columns, (target + (np.nan_to_num(columns["age"].to_numpy()) > 50)) % 3, 3)
    fitted = TrainingMatrix(learned, rows, 0, memory={PLAN: Vocabulary(LEVELS)}).encoder
    return Encoder((*features, *fitted.features), fitted.vocabularies, fitted.linear)


def project_with_champion(path, task="binary", read=DEFAULT_OPTIONS, **params):
    preprocessing = Preprocessing(encoder(), threshold=0.3)
    matrix = preprocessing.encoder.encode(
        parse_table(read_raw(raw_rows(1500, 0)), TYPES, DEFAULT_OPTIONS).table
    )
    signal = np.nan_to_num((matrix - np.nanmean(matrix, 0)) / np.nanstd(matrix, 0)).sum(1) + matrix[:, 3] % 2
    target = pd.qcut(np.nan_to_num(signal), 2 if task == "binary" else 3, labels=False)
    groups = [15] * 100 if task == "ranking" else None
    settings = {
        "objective": OBJECTIVES[task],
        "num_class": 3 if task == "multiclass" else 1,
        "num_leaves": 12,
    }
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "feature_fraction": 0.4}
        | settings
        | params,
        lightgbm.Dataset(matrix, target, group=groups, categorical_feature=preprocessing.encoder.categorical),
        num_boost_round=12,
    )
    schema = Schema(types=TYPES, target=Target("y", task, CLASSES[task]), features=tuple(TYPES), read=read)
    folder = Folder(path)
    folder.write("regrow.toml", f'target = "y"\ntask = "{task}"\n')
    with editing_registry(folder.project) as registry:
        files = {"model.txt": booster.model_to_string(), "model.json": Metadata(schema, preprocessing)}
        version = add_version(folder.project, registry, files)
        registry.make_champion(version, outright=True)
        registry.versions.append(Entry(version, now(), "adopted", "For a test."))
    return folder


def export(folder, form, path):
    assert folder.run("export", "--format", form, "-o", path)["output"] == str(path)
    return path


def build_caller(source, program, *inputs, compiler="cc", flags=()):
    """`inputs` is a library to link with, or by default the package's own files."""
    files = inputs or sorted(source.glob("*.c"))
    subprocess.run(
        [compiler, *STRICT, *flags, HERE / "caller.c", *files, "-I", source, "-lm", "-o", program], check=True
    )
    return program


def run_caller(rows, *program, env=None):
    lines = ["\t".join(cells) + "\n" for cells in [rows.columns, *rows.to_numpy()]]
    return subprocess.run(program, input="".join(lines), capture_output=True, encoding="utf-8", env=env or {})


def assert_c_agrees(model, rows, *program, env=None):
    done = run_caller(rows, *program, env=env)
    assert done.returncode == 0, done.stderr
    cells = np.array([line.split("\t") for line in done.stdout.splitlines()])
    if len(model.classes):
        assert cells[:, 0].tolist() == [str(label) for label in model.predict(rows)]
        np.testing.assert_allclose(cells[:, 1:].astype(float), model.predict_proba(rows), rtol=0, atol=1e-14)
    else:
        np.testing.assert_allclose(cells[:, 0].astype(float), model.predict(rows), rtol=1e-14)


def assert_python_agrees(models_by_path, rows):
    command = [sys.executable, HERE / "caller.py", *models_by_path]
    done = subprocess.run(command, input=rows.to_json(orient="records"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (path, model), result in zip(models_by_path.items(), json.loads(done.stdout), strict=True):
        outputs = np.array(result["outputs"])
        if len(model.classes):
            assert result["answers"] == model.predict(rows).tolist(), path
            expected = model.predict_proba(rows)[:, -outputs.shape[1] :]
            np.testing.assert_allclose(outputs, expected, rtol=1e-6, err_msg=str(path))
        else:
            np.testing.assert_allclose(result["answers"], model.predict(rows), atol=1e-9, err_msg=str(path))
