import pytest

from regrow.evaluate.metrics import get_metric
from regrow.learn.learner import Learner
from regrow.learn.search import loop
from regrow.learn.settings import LearnSettings
from regrow.score.documents import Trial, best_first
from tests.learn.tables import learn, loss, table, work_clock


def run(dataset, clock, **options):
    learner = Learner(
        dataset,
        LearnSettings(budget=10, threads=1),
        get_metric(None, dataset.task),
        final_rows=len(dataset),
        clock=clock,
        **options,
    )
    learner.baselines()
    learner.tune()
    learner.select()
    learner.train()
    return learner, learner.refit(dataset)


@pytest.mark.parametrize(
    ("task", "rows", "seconds_a_cell"),
    [
        ("binary", 300, 5e-6),
        ("multiclass", 2000, 3e-6),
        ("ranking", 2000, 5e-6),
        ("regression", 200_000, 5e-7),
    ],
)
def test_the_budget_holds_and_the_model_is_sound(monkeypatch, task, rows, seconds_a_cell):
    learner, scorer = run(table(task, rows), work_clock(monkeypatch, seconds_a_cell))
    assert 5 < learner.spent <= 10.5
    assert loss(scorer, table(task, seed=1)) < {"binary": 0.35, "ranking": 0.1}.get(task, 0.6)


def test_a_budget_too_small_for_all_rows_says_so(monkeypatch):
    learner, scorer = run(table("regression", 50_000), work_clock(monkeypatch, 2e-5))
    summary = learner.summary()
    assert summary.rows < 50_000 and any("of 50,000 rows. A larger" in note for note in summary.notes)
    assert learner.spent <= 11 and loss(scorer, table("regression", seed=1)) < 1


def test_a_budget_too_small_for_any_model_still_gives_a_sound_one(monkeypatch):
    learner, scorer = run(table("regression"), work_clock(monkeypatch, 5e-3))
    assert any("overran" in note for note in learner.summary().notes)
    assert loss(scorer, table("regression", seed=1)) < 1


def test_a_trial_cut_by_the_deadline_never_wins(monkeypatch):
    clock, stalls = work_clock(monkeypatch, 1e-6), []

    def stalling():  # After the second trial, each look at the clock finds much time gone.
        if stalls:
            stalls.append(0.5)
        return clock() + sum(stalls)

    def on_trial(trial):
        if len(learner.trials) == 2:
            stalls.append(0)

    learner = Learner(table(), LearnSettings(budget=10), get_metric(None, "binary"), clock=stalling)
    learner.tune(on_trial)
    assert [(trial.state, trial.loss) for trial in learner.trials[2:]] == [("cut", None)]
    learner.select()
    learner.train()
    assert learner.summary().loss_by_stage["tuned"] == best_first(learner.trials)[0].loss


def test_a_search_that_has_stopped_gaining_ends_early(monkeypatch):
    monkeypatch.setattr(loop, "_PATIENCE", 5)
    learner, _ = run(table(rows=100), work_clock(monkeypatch, 1e-9))
    assert learner.spent < 1 and 5 < len(learner.trials) < 40


@pytest.mark.slow
def test_the_sample_grows_when_there_is_time(monkeypatch):
    learner, _ = run(table(rows=100_000), work_clock(monkeypatch, 3e-8))
    sizes = [trial.rows for trial in learner.trials]
    assert sizes == sorted(sizes) and sizes[-1] > 2 * sizes[0]
    assert best_first(learner.trials)[0].rows == sizes[-1]


@pytest.mark.parametrize("settings", [{"params": {"boosting": "dart"}}, {"folds": 10}])
def test_the_budget_bounds_slow_methods(monkeypatch, settings):
    rows, clock = table(rows=5000), work_clock(monkeypatch, 2e-6)
    learner, scorer = learn(rows, trials=None, budget=10, options={"clock": clock}, **settings)
    assert learner.spent < 11 and loss(scorer, rows) < 0.4


def test_resumed_trials_that_ran_together_share_their_time():
    resumed = [Trial({"num_leaves": leaves}, 0.3, 40, 6.0, rows=500, slots=2) for leaves in (8, 9)]
    assert Learner(table(), LearnSettings(), get_metric(None, "binary"), resumed=resumed).spent == 6


def test_resumed_time_counts(monkeypatch):
    resumed = [Trial({"num_leaves": 8}, 0.3, 40, 6.0, rows=500)]
    learner, _ = run(table(), work_clock(monkeypatch, 2e-6), resumed=resumed)
    assert 6 < learner.spent <= 10.5


@pytest.mark.parametrize(("slowing", "is_kept"), [(1.6, True), (20, False)])
def test_a_refit_is_as_large_as_the_evaluated_model_or_is_given_up(monkeypatch, slowing, is_kept):
    rows, clock, throughput = table(rows=2000), work_clock(monkeypatch, 5e-6), [1]
    options = {"clock": lambda: throughput[0] * clock(), "final_rows": len(rows)}
    learner, evaluated = learn(rows, trials=None, budget=10, options=options)
    throughput[0] = slowing
    refitted = learner.refit(rows)
    assert refitted.booster.num_trees() >= evaluated.booster.num_trees() if is_kept else refitted is None
