"""Every metric on every kind of holdout, and the faults in rows that must hold a challenger back."""

import shutil
from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from regrow.evaluate.gate import Candidate
from regrow.evaluate.metrics import NAMES, get_metric
from regrow.evaluate.verdicts import GateSettings
from regrow.pipeline.retrain.screening import screened_plan
from regrow.storage.store.snapshot import take_snapshot
from tests.flows.simulations import ROWS, NextRetrain, flipped, start, world
from tests.projects import Folder

KINDS = {
    "first model": "of the rows",
    "new rows": "new to v1",
    "saved holdout": "that v1 was evaluated on",
    "champion aside": "of the rows",
}
METRICS = [(task, name) for task, names in NAMES.items() for name in names]
METRICS += [("binary", f"{__name__}:cost"), ("regression", f"{__name__}:shortage")]


def cost(target, predictions):
    return np.mean(np.where(predictions >= 0.5, 1 - target, 2 * target))


def shortage(target, predictions):
    return np.mean(np.where(target > predictions, 1.5, 1) * np.abs(target - predictions))


cost.higher_is_better = shortage.higher_is_better = False


@pytest.fixture(scope="module")
def projects(tmp_path_factory, prefect):
    """Gives a fresh copy of a project whose champion is v1."""

    @cache
    def original(task):
        folder = start(Folder(tmp_path_factory.mktemp(task)), task)
        assert folder.run("train")["decision"] == "promoted"
        return folder

    return lambda task="binary": Folder(
        shutil.copytree(original(task).path, tmp_path_factory.mktemp("copy") / "p")
    )


@pytest.fixture(scope="module")
def rings(projects, tmp_path_factory):
    @cache
    def ring(task, kind, broken):
        rows = world(task)
        folder = Folder(tmp_path_factory.mktemp("first")) if kind == "first model" else projects(task)
        if kind == "first model":  # with nothing to go by, only labels on the wrong rows can be told
            start(folder, task, shuffled(rows, "y") if broken else rows)
        elif kind == "new rows":
            rows = world(task, 3 * ROWS if broken else ROWS // 2, ROWS)
            folder.ingest("1.parquet", flipped(task, rows) if broken else rows)
        elif broken:
            folder.ingest("1.parquet", flipped(task, rows)[["id", "y"]])
        folder.edit(drop=["a"] if kind == "champion aside" else [])
        made = NextRetrain(folder)
        assert made.plan.description.endswith(KINDS[kind])
        assert bool(made.plan.why_not_champion) == (kind == "champion aside")
        return made

    return ring


@pytest.mark.parametrize(
    ("task", "name", "kind"),
    [
        pytest.param(
            task,
            name,
            kind,
            marks=() if task == "binary" or (task, kind) == ("regression", "new rows") else pytest.mark.slow,
        )
        for task, name in METRICS
        for kind in KINDS
    ],
)
def test_only_a_real_gain_goes_live(rings, task, name, kind):
    ring, metric = rings(task, kind, False), get_metric(name, task)
    good = ring.learned(metric)
    assert ring.verdict(metric, good).decision == "promoted"

    bad = {
        "noise": replace(good, predictions=np.random.default_rng(1).permutation(good.predictions)),
        "constant": Candidate("constant", ring.constant(metric)),
        # A first model has only the constant to be worse than.
        "worse": ring.learned(metric, "backwards" if kind == "first model" else "faint"),
    }
    assert [what for what, one in bad.items() if ring.verdict(metric, one).decision == "promoted"] == []

    broken = rings(task, kind, True).verdict(metric)
    assert broken.decision != "promoted"
    assert kind == "first model" or "labels look broken" in broken.alert


@pytest.mark.parametrize("kind", list(KINDS)[1:])
def test_without_the_check_the_broken_labels_would_win(rings, kind, monkeypatch):
    ring = rings("binary", kind, True)
    monkeypatch.setattr(
        ring.project, "spec", structs.replace(ring.project.spec, gate=GateSettings(check_labels=False))
    )
    monkeypatch.setattr(ring, "plan", screened_plan(ring.project, take_snapshot(ring.project), 1)[1])
    assert ring.verdict().decision == "promoted"


def some(table, share):
    return table.sample(frac=share, random_state=0)


def shuffled(table, *columns):
    return table.assign(**{name: np.random.default_rng(0).permutation(table[name]) for name in columns})


def leaking(table):
    return table.assign(status=table.status.where(table.y == 0, "cancelled"))


OLD, NEW, AMOUNTS = world("binary"), world("binary", start=ROWS), world("regression")
BROKEN = {
    "a tenth flipped": ("binary", flipped("binary", some(OLD, 0.1)), "corrected labels"),
    "half of a class cleared": ("binary", some(OLD[OLD.y == 1], 0.5).assign(y=0), "corrected labels"),
    "labels on wrong rows": ("multiclass", shuffled(some(world("multiclass"), 0.4), "y"), "corrected labels"),
    "all in another unit": ("regression", AMOUNTS.assign(y=5 * AMOUNTS.y)[["id", "y"]], "typical label"),
    "features on wrong rows": ("binary", shuffled(some(OLD, 0.5), "a"), "corrected features"),
    "leak in new rows": ("binary", leaking(NEW), "'status'"),
    "leak in half of a class": ("binary", pd.concat([leaking(NEW[::2]), NEW[1::2]]), "'status'"),
    "leak sent again": ("binary", some(leaking(OLD[OLD.y == 1]), 0.2), "'status'"),
    "leak in rows of one class": ("binary", leaking(NEW[NEW.y == 1]), "'status'"),
    "leak of a number": ("regression", AMOUNTS.assign(faint=(AMOUNTS.y - 30) / 4), "'faint'"),
}


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.slow_after_first
def test_a_fault_holds_until_it_is_retracted(projects, fault):
    task, table, named = BROKEN[fault]
    folder = projects(task)
    folder.ingest("1.parquet", table)
    assert named in NextRetrain(folder).verdict().alert
    folder.ingest("2.parquet", world(task, start=2 * ROWS))
    folder.edit(drop=["b", "faint"] if "faint" not in named else ["a"])
    assert named in NextRetrain(folder).verdict().alert
    folder.run("data", "retract", 2)
    assert NextRetrain(folder).verdict().alert is None


SOUND = {
    "labels drawn anew": OLD.assign(y=(2.5 * (OLD.a + OLD.b) + 1.5 * NEW.faint > 2.5) * 1),
    "a few late positives": some(OLD[(OLD.y == 0) & (OLD.a > 0.5)], 0.3).assign(y=1),
    "a feature with its sign mended": OLD.assign(a=-OLD.a),
    "a feature that gains in strength": NEW.assign(faint=(NEW.a + NEW.b) / 1.5),
}


@pytest.mark.parametrize("change", SOUND)
def test_sound_changes_raise_no_alert(projects, change):
    folder = projects()
    folder.ingest("1.parquet", SOUND[change])
    folder.edit(drop=[])
    verdict = NextRetrain(folder).verdict()
    assert (verdict.decision, verdict.alert) == ("promoted", None)


def test_the_champion_is_scored_on_corrected_features(projects):
    folder = projects()
    before = NextRetrain(folder).verdict().comparisons[0].reference_score
    folder.ingest("1.parquet", OLD.assign(a=-OLD.a))
    assert NextRetrain(folder).verdict().comparisons[0].reference_score > 1.5 * before


def test_an_alert_outlasts_forced_runs_and_ends_with_a_promotion_by_hand(projects):
    folder = projects()
    folder.ingest("1.parquet", flipped("binary", OLD))
    assert folder.run("train")["champion"] == "v1"
    assert "labels look broken" in NextRetrain(folder).verdict().alert
    folder.run("promote", "v2")
    assert NextRetrain(folder).verdict().alert is None
    folder.run("rollback")
    folder.edit(drop=[])
    assert "labels look broken" in NextRetrain(folder).verdict().alert


def test_a_replaced_history_is_checked_against_the_one_that_was_retracted(projects):
    folder = projects("regression")
    folder.ingest("1.parquet", world("regression", start=ROWS).assign(y=lambda rows: rows.y / 4))
    folder.run("data", "retract", 1)
    assert "typical label" in NextRetrain(folder).verdict().alert


@pytest.mark.parametrize("champion", ["adopted", "damaged"])
def test_a_champion_with_no_record_of_its_rows_is_guarded_too(projects, champion, monkeypatch):
    folder = projects()
    if champion == "adopted":
        rows = lightgbm.Dataset(OLD[["a"]], OLD.y)
        lightgbm.train({"objective": "binary", "verbose": -1}, rows, 5).save_model(folder.path / "model.txt")
        folder.run("adopt", folder.path / "model.txt", "--trained-until", "2020-01-01")
    else:
        (folder.project.versions / "v1" / "model.txt").unlink()
    folder.ingest("1.parquet", pd.concat([flipped("binary", OLD), NEW[:200]]))
    assert "labels look broken" in NextRetrain(folder).verdict().alert


def test_a_first_model_waits_for_a_leak_in_a_later_batch(folder):
    start(folder, "binary").ingest("1.parquet", leaking(NEW))
    assert "'status'" in NextRetrain(folder).verdict().alert


def test_stored_copies_stay_on_one_side_and_count_once(folder):
    rows = OLD.drop(columns="id")[:500]
    ring = NextRetrain(start(folder, "binary", pd.concat([rows, rows[:300], rows[:100]]), key=()))
    learned, held = (
        set(zip(*part.columns.to_pydict().values(), strict=True)) for part in (ring.learning, ring.holdout)
    )
    assert not learned & held
    assert len(held) == len(ring.holdout) == pytest.approx(100, abs=2)
