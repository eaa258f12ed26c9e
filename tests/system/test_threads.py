import subprocess
import sys

PROGRAM = """
import multiprocessing, numpy as np, pyarrow as pa, regrow

matrix = np.random.default_rng(0).normal(size=(2000, 2))
model = regrow.Regressor(trials=1, folds=1, learn_features=False).fit(matrix, matrix.sum(axis=1))
columns = pa.table(list(matrix.T), model.scorer_.preprocessing.encoder.inputs)

def work(_=None):
    return model.scorer_.explain(columns, threads=2).sum() + model.scorer_.predict(columns, threads=2).sum()

expected = work()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work).get(60) == expected == work()
"""


def test_a_forked_child_scores_and_explains_after_its_parent_has():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
