"""The tests share one cluster, and each but the last leaves it with two workers."""

import logging
import math
import socket
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client
from prefect import get_client

from regrow.cluster.fitting import ClusterFit
from regrow.cluster.lockstep import ClusterBooster
from regrow.cluster.trials import ClusterRunner
from regrow.cluster.worker_folds import pack
from regrow.cluster.worker_pool import WorkerPool
from regrow.datasets.splits import make_folds
from regrow.deployments.adhoc import pointed_at
from regrow.errors import RegrowError, SpecError
from regrow.evaluate.metrics import get_metric
from regrow.evaluate.user_functions import load_function
from regrow.learn.final.fitting import MemberPlan, fit
from regrow.learn.lgbm.matrix import plain_features
from regrow.learn.problem import make_problem
from regrow.learn.search.loop import TrialRequest
from regrow.learn.settings import LearnSettings
from regrow.learn.validation.cross_validation import CrossValidation
from regrow.sample.made_up import sales
from regrow.score.scorer import Preprocessing, Scorer
from tests.cluster.processes import Cluster, eventually
from tests.learn.tables import TASKS, learn, loss, predict, table
from tests.projects import churners

LOSSES = """
import numpy as np

def logistic(target, raw):
    probability = 1 / (1 + np.exp(-raw))
    return probability - target, probability * (1 - probability)

def brier(target, probability):
    return np.mean((target - probability) ** 2)

brier.higher_is_better = False
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        with pytest.raises(RegrowError, match="has no workers"):
            WorkerPool(cluster.client, []).open(0.1)
        cluster.add_worker(), cluster.add_worker(nanny=True)
        eventually(lambda: len(cluster.workers()) == 2)
        yield cluster


def unrecorded(worker, fetch):
    return fetch()


def problem_of(dataset, **settings):
    return make_problem(dataset, LearnSettings(threads=1, **settings), get_metric(None, dataset.task))


def folds_of(dataset, **settings):
    splits = make_folds(dataset, 0, 2)
    return CrossValidation(
        problem_of(dataset, **settings), plain_features(dataset), dataset, splits, math.inf
    )


def fitted_by(final_fit, dataset, seconds=math.inf, rounds=30, **settings):
    problem = problem_of(dataset, **settings)
    params = problem.params({})
    member = MemberPlan(params, 1, rounds * params["learning_rate"], rounds, 1, 1)
    with problem.budget.stage("train"):
        fitted = final_fit(problem, plain_features(dataset), dataset, [member], seconds)
    return Scorer(fitted.text, Preprocessing(fitted.encoder)), fitted.members[0], fitted.notes


def test_only_the_samples_own_rows_are_packed():
    dataset = table("regression", 2000)
    numbers = next(column for column in dataset.columns.columns if column.type == "double").to_numpy()
    packed = pack(folds_of(dataset.take(np.arange(1000))))
    assert (numbers[:50].tobytes() in packed, numbers[-50:].tobytes() in packed) == (True, False)


def test_a_trial_on_a_worker_is_the_trial_here(cluster):
    cv = folds_of(table("multiclass"), params={"is_unbalance": True})
    here = cv.run({"num_leaves": 5})
    with cluster.session() as (client, pool):
        runner, results = ClusterRunner(client, pool, unrecorded), {}
        orders = [TrialRequest({"num_leaves": 5}, *limits) for limits in (((), 9), ((), 0), ((0,), 9))]
        for order in orders:
            runner.start(cv, order)
        while len(results) < 3:
            results.update(runner.collect(cv, math.inf))
    best, beaten, hopeless = map(results.get, orders)
    assert (best.loss, best.rounds, beaten.loss) == (here.loss, here.rounds, here.loss)
    assert not beaten.boosters and hopeless == "pruned"
    found = best.boosters[0].predictions(
        cv.folds[0].binned.encoder.encode(cv.folds[0].validation.columns), best.rounds
    )
    np.testing.assert_allclose(found, here.predictions[: len(found)])


def test_the_deadline_cuts_a_trial_and_frees_its_worker(cluster):
    endless = {"num_iterations": 10**9, "learning_rate": 1e-9, "min_data_in_leaf": 10**6}
    cv = folds_of(table(), params=endless, max_nodes=2**30)
    with cluster.session() as (client, pool), cv.problem.budget.stage("tune"):
        runner, order = ClusterRunner(client, pool, unrecorded), TrialRequest({}, (), 9)

        def running():
            executing = cluster.client.run(
                lambda dask_worker: [one.key for one in dask_worker.state.executing]
            )
            return "regrow-trial" in str(executing)

        runner.start(cv, order)
        eventually(running)
        assert runner.collect(cv, math.inf) == []
        assert runner.collect(cv, cv.problem.budget.spent) == [(order, "cut")]
        eventually(lambda: not running())


@pytest.mark.slow
def test_the_search_outlives_its_workers_and_takes_on_late_ones(cluster, caplog):
    """Both are killed in mid-trial, so none has the rows when the next ones join."""
    first, used, keys = cluster.workers(), [], set()

    def attend(worker, fetch):
        used.append(worker)
        return fetch()

    class Killing(ClusterRunner):
        def start(self, cv, order):
            super().start(cv, order)
            keys.update(self._client.futures)
            if sum(key.startswith("regrow-trial") for key in keys) == 4:
                cluster.add_worker(), cluster.add_worker(nanny=True)
                for name in first:
                    cluster.kill(name)
                eventually(lambda: len(set(self._pool.workers) - set(first.values())) == 2)

    with cluster.session() as (client, pool):
        options = {"runner": Killing(client, pool, attend)}
        learner, scorer = learn(table(), trials=14, folds=2, learn_features=False, options=options)
        eventually(lambda: not cluster.held())
    assert "Lost the Dask worker" in caplog.text
    assert len(learner.trials) == len({str(trial.params) for trial in learner.trials}) == 14
    assert "cut" not in [trial.state for trial in learner.trials]
    assert set(used) == {*first.values(), *cluster.workers().values()}
    sent = [key.split("-")[1] for key in keys if key.startswith("regrow")]
    assert sent.count("rows") == 1 and sent.count("folds") == 4
    assert loss(scorer, table(seed=1)) < 0.35


@pytest.mark.parametrize("task", TASKS)
def test_the_distributed_fit_is_as_good_as_the_local_one(cluster, task):
    dataset = table(task, 2000)
    dataset = dataset.take(np.argsort(dataset.target))  # In halves as they lie, each would lack a class.
    with cluster.session() as (client, pool):
        scorer, member, notes = fitted_by(ClusterFit(client, pool), dataset)
    local, holdout = fitted_by(fit, dataset)[0], table(task, 2000, seed=1)
    assert not notes and member.rounds == scorer.booster.current_iteration() == 30
    assert scorer.booster.dump_model()["tree_info"][0]["tree_structure"]["internal_count"] == 2000
    assert loss(scorer, holdout) < 1.05 * loss(local, holdout) + 0.005


def test_the_distributed_fit_follows_weights_schedules_constraints_and_max_nodes(cluster):
    dataset = table(rows=2000)
    dataset = replace(dataset, weights=1 + 3 * dataset.target)
    settings = {
        "params": {"scale_pos_weight": 5},
        "by_round": {"num_leaves": {"stages": [2, 3, 8]}},
        "monotone": {"b": 1},
        "max_nodes": 200,
    }
    with cluster.session() as (client, pool):
        scorer, member, notes = fitted_by(ClusterFit(client, pool), dataset, **settings)
    leaves = [tree["num_leaves"] for tree in scorer.booster.dump_model()["tree_info"]]
    assert not notes and leaves[:4] == [2, 2, 2, 8] and 150 < member.nodes <= 200
    local = fitted_by(fit, dataset, **settings)[0]
    assert np.abs(predict(scorer, dataset) - predict(local, dataset)).mean() < 0.02
    rising = scorer.booster.predict([[0, b, 0] for b in np.linspace(-3, 3)])
    assert (np.diff(rising) >= 0).all()


def test_the_distributed_fit_stops_at_its_deadline(cluster):
    with cluster.session() as (client, pool):
        scorer, member, notes = fitted_by(ClusterFit(client, pool), table(), seconds=0, rounds=1000)
    assert not notes and member.rounds == scorer.booster.current_iteration() == 10


def test_too_few_rows_are_fitted_here(cluster):
    with cluster.session() as (client, pool):
        assert "50 rows or queries" in fitted_by(ClusterFit(client, pool), table(rows=80))[2][0]


@pytest.mark.parametrize(
    ("source", "message"),
    [(None, "cannot import regrow"), ("BUILD = 'regrow 0.0.1'", "has regrow 0.0.1, but this machine has")],
)
def test_a_worker_with_no_regrow_or_another_is_refused(cluster, tmp_path, caplog, source, message):
    package = tmp_path / "regrow"  # It hides the installed one.
    (package / "cluster").mkdir(parents=True)
    (package / "__init__.py").touch()
    if source:
        (package / "cluster/worker_folds.py").write_text(source)
    with cluster.session() as (_, pool), caplog.at_level(logging.WARNING):
        name = cluster.add_worker(PYTHONPATH=str(tmp_path))
        eventually(lambda: message in caplog.text)
        assert len(pool.workers) == 2
        with pytest.raises(RegrowError, match=message), cluster.session():
            pass
    cluster.kill(name)
    eventually(lambda: len(cluster.workers()) == 2)


def test_functions_that_workers_cannot_have_are_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "only_here.py").write_text("factor = 2")
    (tmp_path / "losses.py").write_text(
        "import only_here, threading\nlock = threading.Lock()\n"
        "def importing(): return only_here.factor\ndef locking(): return lock"
    )
    with closing(Client(cluster.address, set_as_default=False)) as client:
        with pytest.raises(SpecError, match=r"cannot load your objective.*only_here"):
            WorkerPool(client, [load_function("losses:importing", tmp_path)]).open(1)
        with pytest.raises(SpecError, match="open file, lock"):
            WorkerPool(client, [load_function("losses:locking", tmp_path)])


def test_a_retrain_on_the_cluster(cluster, folder, prefect):
    folder.write("losses.py", LOSSES)
    training = {"trials": 4, "folds": 2, "params": {"objective": "losses:logistic", "num_iterations": 20}}
    folder.start(churners(600), metric="losses:brier", learn=training)
    folder.edit(cluster={"address": cluster.address, "final_fit": True})
    assert folder.run("train")["decision"] == "promoted"
    assert "this machine" not in (folder.project.versions / "v1/metrics.json").read_text()
    eventually(lambda: not cluster.held())
    assert not any(cluster.client.run(lambda: "prefect" in sys.modules).values())
    with pointed_at(prefect), get_client(sync_client=True) as client:
        runs = [one for one in client.read_task_runs() if one.name.startswith("trial on ")]
    assert len(runs) == 3 and all(one.state.is_completed() for one in runs)
    assert {one.name.split()[-1] for one in runs} == set(cluster.workers().values())

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        folder.edit(cluster={"address": f"127.0.0.1:{unused.getsockname()[1]}", "wait": 0.2})
        assert folder.run("train")["decision"] == "skipped"
        assert "cannot be reached" in folder.refuse("train", "--force")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "prefect_dask", None)
        assert "regrow[dask]" in folder.refuse("train", "--force")


@pytest.mark.slow
def test_history_and_a_level_go_to_the_cluster(cluster, folder, prefect):
    roles = ("--key", "store,item", "--time", "day", "--horizon", "1d")
    folder.start(sales(days=120), *roles, target="units", learn={"trials": 4})
    folder.edit(cluster={"address": cluster.address, "final_fit": True})
    run = folder.run("train")
    assert run["score"] < 0.8 * run["baselines"]["last_value"]
    assert "The target is learned as its" in " ".join(run["notes"])
    assert "this machine" not in " ".join(run["notes"])


@pytest.mark.slow
def test_workers_lost_in_the_final_fit_cost_neither_the_model_nor_later_trials(cluster, monkeypatch):
    (victim, survivor), advance = sorted(cluster.workers()), ClusterBooster.advance

    def killing(booster, rounds):
        if booster.current_iteration() > 3:
            cluster.kill(victim)
        advance(booster, rounds)

    monkeypatch.setattr(ClusterBooster, "advance", killing)
    with cluster.session() as (client, pool):
        scorer, _, notes = fitted_by(ClusterFit(client, pool), table())
    eventually(lambda: len(cluster.workers()) == 1 and not cluster.held())
    assert "ran on this machine" in notes[0] and scorer.model_text == fitted_by(fit, table())[0].model_text
    with cluster.session() as (client, pool):
        runner, cv = ClusterRunner(client, pool, unrecorded), folds_of(table())
        for is_alone in (False, True):
            runner.start(cv, TrialRequest({}, (), 0))
            [(_, outcome)] = eventually(lambda: runner.collect(cv, math.inf))
            assert outcome.loss < 0.35 and bool(runner.notes) == is_alone
            cluster.kill(survivor)
