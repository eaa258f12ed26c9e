import os
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import regrow
from regrow.checks.settings import Validation
from regrow.pipeline.ingest.intake import Intake
from regrow.pipeline.ingest.source_queries import run_query
from regrow.spec.settings import Query
from regrow.storage.scratch import frame_file
from regrow.storage.store.views import query_store
from regrow.tables.io.reading import read_raw, read_table
from regrow.tables.schema.preparing import parse_table
from tests.pipeline.ingest.every_source import (
    COLUMNS,
    DATABASES,
    FILES,
    FRAMES,
    meaning,
    random_rows,
    to_parquet,
)
from tests.pipeline.ingest.postgres import PASSWORD
from tests.projects import Folder

KINDS = {"id": "text", **{name: kind for name, (kind, *_) in COLUMNS.items()}, "y": "number"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("trained"))
    columns = {kind: [name for name in KINDS if KINDS[name] == kind] for kind in KINDS.values()}
    file = to_parquet(random_rows(0, 600), folder.path)
    os.utime(file, (1, 1))
    folder.run("init", file, "--target", "y", "--key", "id")
    # Settings that would misread 1.234 and 2024-03-02, if a value were guessed again.
    read = {"decimal": ",", "day_first": True}
    folder.edit(columns=None, drop=None, read=read, learn={"trials": 2, "threads": 1}, compile={"seconds": 0})
    folder.edit(columns=columns)
    assert folder.run("train")["decision"] == "promoted"
    folder.edit(sources=None)
    return folder


@pytest.mark.filterwarnings("error::regrow.BrokenInputWarning")
@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("source", FILES | FRAMES | DATABASES)
def test_one_table_gives_the_same_values_and_scores_from_every_source(
    trained, folder, source, seed, request, monkeypatch
):
    rows = random_rows(seed, 40)
    expected = {name: [meaning(row[name], kind) for row in rows] for name, kind in KINDS.items()}
    folder.write("regrow.toml", trained.project.spec_text)
    if source in DATABASES:
        monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
        place = request.getfixturevalue("postgres").url if source == "postgresql" else folder.path
        folder.edit(databases={"crm": (settings := DATABASES[source](rows, place))})
        given = run_query(folder.project, "crm", Query(**settings))
    else:
        given = (FILES | FRAMES)[source](rows, folder.path)
    table = pd.DataFrame(given, dtype=object) if source == "dicts" else given

    assert parse_table(read_raw(table), KINDS, folder.project.spec.read).table.to_pydict() == expected
    inferred = read_table(table).astype(object)
    assert inferred.where(inferred.notna(), None).to_dict("list") == expected

    model = regrow.load(trained.path)
    scores = model.predict(pd.DataFrame(expected))
    assert len(set(scores)) > 20
    np.testing.assert_array_equal(model.predict(given), scores)
    if source == "dicts":
        np.testing.assert_array_equal([model.predict(row) for row in rows], scores)
    if source in FILES:
        os.utime(given, (1, 1))
        trained.run("predict", given, "-o", out := folder.path / "out.parquet")
        assert pd.read_parquet(out).to_dict("list")["prediction"] == scores.tolist()

    with frame_file(folder.project, table) if source in FRAMES else nullcontext(given) as file:
        intake = Intake(folder.project)
        incoming = intake.read("crm" if source in DATABASES else file)
        assert incoming.rows.problems == {}
        intake.store(incoming, Validation(0))
    assert query_store(folder.project, "FROM rows").select(KINDS).to_pydict() == expected
    folder.edit(read={"missing": ["none of them"]})  # The stored cells are then read again.
    assert query_store(folder.project, "FROM rows").select(KINDS).to_pydict() == expected


@pytest.mark.parametrize("source", FILES)
def test_a_row_of_empty_cells_is_scored_in_its_place_but_not_stored(trained, folder, source):
    rows = random_rows(3, 20)
    empty = dict.fromkeys(rows[0])
    # A sheet ends at its last value.
    rows = [empty, *rows[:9], empty, empty, *rows[9:], *[empty] * 2 * (source != "xlsx")]
    os.utime(file := FILES[source](rows, folder.path), (1, 1))
    model = regrow.load(trained.path)
    scores = [model.predict(row) for row in rows]
    trained.run("predict", file, "-o", out := folder.path / "out.csv")
    assert read_table(out).prediction.tolist() == scores
    assert model.predict(file).tolist() == model.predict(read_table(file)).tolist() == scores
    assert len(Intake(trained.project).read(file).raw.cells) == 20
