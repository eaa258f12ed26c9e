import re
from datetime import datetime

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from regrow.datasets.dataset import Dataset
from regrow.report.page import render_data_page
from regrow.report.stats.data_facts import describe_dataset
from regrow.report.stats.fact_types import DataFacts, ReportFacts
from regrow.score.scorer import Scorer
from regrow.storage.registry.versions import open_version
from regrow.storage.store.snapshot import take_snapshot
from regrow.tables.schema.schema import Schema, Target
from tests.report.pages import SCRIPT, Page

KINDS = {pa.float64(): "number", pa.string(): "category", pa.timestamp("us"): "datetime"}


def described(columns, target, task="binary", key=()):
    table, classes = pa.table(columns), {"binary": ("a", "b"), "multiclass": ("a", "b", "c")}.get(task, ())
    types = {field.name: KINDS[field.type] for field in table.schema}
    schema = Schema(types=types, target=Target("y", task, classes), features=tuple(types), key=key)
    groups = np.arange(len(table)) // 4 if task == "ranking" else None
    return describe_dataset(
        Dataset(task, table, np.array(target, float), len(classes), groups=groups), schema
    )


def saved_facts(folder):
    return msgspec.json.decode(open_version(folder.project).files["report.json"], type=ReportFacts)


def test_summaries_match_the_rows():
    random = np.random.default_rng(0)
    size, noise = random.lognormal(size=2000), random.normal(size=2000)
    plan, twin = random.choice(["gold", "basic"], 2000, p=[0.2, 0.8]), -np.log(size) + noise
    target = random.random(2000) < np.where(plan == "gold", 0.8, 0.1)
    gaps = pa.array(noise, mask=np.arange(2000) % 4 == 0)
    facts = described({"size": size, "gaps": gaps, "twin": twin, "plan": plan}, target)
    columns = {column.name: column for column in facts.columns}

    assert facts.columns[0].name == "plan"
    assert facts.classes == {"a": (~target).sum(), "b": target.sum()}
    assert columns["gaps"].missing == 0.25
    assert columns["plan"].top["gold"] == pytest.approx((plan == "gold").mean())
    assert columns["size"].quantiles[1] == pytest.approx(np.median(size), rel=0.01)
    assert columns["size"].histogram.high < size.max()
    assert sum(columns["size"].histogram.shares) == pytest.approx(1, abs=0.01)
    rates = {band.category: band.means[0] for band in facts.relations[0].bins}
    assert rates == pytest.approx({name: target[plan == name].mean() for name in ("gold", "basic")})
    found = dict(zip(facts.correlated, facts.correlations[facts.correlated.index("twin")], strict=True))
    assert found["size"] == pytest.approx(spearmanr(twin, size)[0], abs=1e-3)
    assert found["gaps"] == pytest.approx(
        spearmanr(twin, gaps.to_numpy(False), nan_policy="omit")[0], abs=0.01
    )


def test_no_key_and_no_rare_value_is_kept(binary):
    assert not re.search(rb'"c\d+"', open_version(binary.project).files["report.json"])
    names = ["common"] * 96 + ["Ada Lovelace"] * 4
    facts = described({"name": names, "account": ["k1", "k2"] * 50}, [0, 1] * 50, key=("account",))
    assert not re.search(rb"Ada|k1|account", msgspec.json.encode(facts))
    data = saved_facts(binary).data
    assert min(rows for pair in data.pairs for rows in pair.rows if rows) >= 5
    assert min(band.rows for relation in data.relations for band in relation.bins) >= 5


def test_shap_sizes_are_lightgbms_and_point_the_right_way(binary):
    bundle, effects = open_version(binary.project), saved_facts(binary).explanation.effects
    values = Scorer(bundle.model_text, bundle.metadata.preprocessing).explain(
        take_snapshot(binary.project).dataset.columns, 1
    )
    sizes = dict(zip(bundle.metadata.preprocessing.encoder.inputs, np.abs(values).mean(axis=0), strict=False))
    assert {effect.column: effect.size for effect in effects} == pytest.approx(sizes, rel=0.15)
    age = next(effect for effect in effects if effect.column == SCRIPT)
    levels = [level for level in age.levels if level is not None]
    assert age.bins[0].means[0] < 0 < age.bins[-1].means[0]
    assert levels[0] < 0.3 and levels[-1] > 0.7


def test_yes_no_columns_are_named_so(binary):
    member = next(column for column in saved_facts(binary).data.columns if column.name == "member")
    assert (member.kind, list(member.top)) == ("boolean", ["no", "yes"])


def test_ndcg_by_depth_passes_through_the_score(ranking):
    evaluation, facts = open_version(ranking.project).evaluation, saved_facts(ranking).ranking
    assert facts.ndcg[0][4] == pytest.approx(evaluation.score.value)
    assert facts.ndcg[1][4] == pytest.approx(evaluation.baselines["constant"].value)
    assert list(facts.grades[1]) == sorted(facts.grades[1], reverse=True)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.data(),
    st.sampled_from(["binary", "multiclass", "regression", "ranking"]),
    st.sampled_from([1, 2, 30, 90]),
)
@pytest.mark.filterwarnings("error")
def test_any_columns_can_be_saved_and_drawn(data, task, rows):
    def column(values, kind):
        pool = data.draw(st.lists(st.none() | values, min_size=1, max_size=6))
        return pa.array([pool[row % len(pool)] for row in range(rows)], kind)

    numbers = st.floats(allow_nan=False) | st.sampled_from([0.0, 1.0, 1e15, 1e15 + 1, 5e-324, 0.1 + 0.2, 0.3])
    columns = {
        "x": column(numbers, pa.float64()),
        "z": column(numbers, pa.float64()),
        "when": column(st.datetimes() | st.just(datetime(2020, 1, 1)), pa.timestamp("us")),
        "what": column(st.text("<&\x00\u202e客x ", min_size=1), pa.string()),
    }
    target = st.floats(-1e29, 1e29) if task == "regression" else st.integers(0, 1 if task == "binary" else 2)
    facts = described(columns, column(target, pa.float64()).fill_null(0).to_numpy(), task)
    assert msgspec.json.decode(msgspec.json.encode(facts), type=DataFacts) == facts
    assert "Columns" in Page(render_data_page("rows.csv", facts, task, [])).headings
