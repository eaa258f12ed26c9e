import sqlite3
import threading
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import psycopg
import pytest

from regrow.errors import DataError, SpecError, TransientError
from regrow.pipeline.ingest import source_queries
from regrow.pipeline.ingest.source_queries import run_query
from regrow.spec.settings import Query
from regrow.system import memory
from tests.pipeline.ingest.postgres import PASSWORD
from tests.projects import churners

CREATE = (
    "CREATE TABLE customers (id TEXT, day TIMESTAMP, age INTEGER, plan TEXT, spend NUMERIC(8, 2), churn TEXT)"
)


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def database(request, folder, monkeypatch):
    """A source's settings, and a function that runs a statement on it."""
    engine = request.param
    source = {"url": f"{engine}:///crm.db", "query": "SELECT * FROM customers WHERE id LIKE 'c%'"}
    if engine == "postgresql":
        server = request.getfixturevalue("postgres")
        monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
        source |= {"url": server.url, "password_env": "CRM_PASSWORD"}

    def execute(statement):
        if engine == "postgresql":
            connection = psycopg.connect(source["url"], password=PASSWORD)
        else:
            connection = (duckdb if engine == "duckdb" else sqlite3).connect(folder.path / "crm.db")
        with closing(connection):
            connection.execute(statement)
            connection.commit()

    execute("DROP TABLE IF EXISTS customers")
    execute(CREATE)
    return source, execute


def insert(table):
    rows = table.astype({"day": str}).itertuples(index=False, name=None)
    return f"INSERT INTO customers VALUES {', '.join(map(str, rows))}"


@pytest.mark.slow_after_first
def test_a_query_brings_new_and_changed_rows_once(folder, database, prefect):
    source, execute = database
    table = churners(300)
    folder.start(table.iloc[:50], "--key", "id", databases={"crm": source})
    execute(insert(table))
    assert folder.run("train")["decision"] == "promoted"
    assert (
        folder.query()[["id", "age", "spend"]].values.tolist()
        == table[["id", "age", "spend"]].values.tolist()
    )
    assert folder.run("train")["decision"] == "skipped"

    folder.ingest("fix.csv", table.iloc[[1]].assign(age=79))
    execute("UPDATE customers SET age = 78 WHERE id = 'c2'")
    execute(insert(churners(5, start=300)))
    [receipt] = folder.run("train")["ingested"]
    assert (receipt["new"], receipt["corrected"], receipt["already_stored"]) == (5, 1, 299)
    assert folder.query().age.tolist()[1:3] == [79, 78]


@pytest.mark.parametrize("query", ["DELETE FROM customers", "SELECT * FROM nowhere"])
def test_a_query_can_only_read_and_a_wrong_one_is_not_retried(folder, database, query):
    source, execute = database
    execute(insert(churners(3)))
    with pytest.raises(SpecError, match=r"databases\.crm"):
        run_query(folder.project, "crm", Query(**source | {"query": query}))
    assert len(run_query(folder.project, "crm", Query(**source))) == 3


@pytest.mark.slow
def test_a_server_that_is_briefly_down_is_retried_and_its_password_is_kept_nowhere(
    folder, postgres, prefect, monkeypatch
):
    with psycopg.connect(postgres.url, password=PASSWORD) as connection:
        connection.execute(f"DROP TABLE IF EXISTS customers; {CREATE}; {insert(churners(300))}")
    source = {"url": postgres.url, "query": "SELECT * FROM customers", "password_env": "CRM_PASSWORD"}
    folder.start(churners(50), "--key", "id", databases={"crm": source})
    assert "password_env" in folder.refuse("train")
    monkeypatch.setenv("CRM_PASSWORD", PASSWORD + "!")
    said = folder.refuse("train")
    assert "authentication failed" in said

    monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
    prefect.wait_until_up()
    postgres.stop()
    with pytest.raises(TransientError):
        run_query(folder.project, "crm", Query(**source))
    restart = threading.Timer(3, postgres.start)
    restart.start()
    result = folder.invoke("train")
    restart.join()
    assert "v1 promoted" in result.stdout

    files = [path for path in [*folder.path.rglob("*"), *prefect.home.folder.iterdir()] if path.is_file()]
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]
    assert PASSWORD not in said + result.output


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@db/crm",
        "postgres://ann:hunter2/x@db/crm",
        "postgresql://db/crm?password=hunter2",
        "host=db password=hunter2",
    ],
)
def test_a_password_in_the_spec_is_refused_and_not_echoed(folder, url):
    folder.start(churners(50), "--key", "id")
    folder.edit(databases={"crm": {"url": url, "query": "SELECT 1"}})
    message = folder.refuse("train")
    assert "url" in message
    assert "hunter2" not in message


def test_sqlite_columns_of_mixed_types_are_read(folder):
    with closing(sqlite3.connect(folder.path / "crm.db")) as connection:
        pd.DataFrame({"a": [1]}).to_sql("t", connection, index=False)
    table = run_query(
        folder.project,
        "crm",
        Query(url="sqlite:///crm.db", query="SELECT 1 UNION ALL SELECT 2.5 UNION ALL SELECT NULL"),
    )
    assert table[0].to_pylist() == [1, 2.5, None]


MEANINGS = {
    "1.234::NUMERIC(8, 3)": Decimal("1.234"),
    "ARRAY['a', 'b']": '["a","b"]',
    """'{"a":[1,null]}'::JSON""": '{"a":[1,null]}',
    "'ab'::BYTEA": "ab",
    "INTERVAL '1 month 1 day 00:00:01.5'": 31 * 86_400 + 1.5,
    "TIME '18:30'": "18:30:00",
    "'00000000-0000-0000-0000-000000000005'::UUID": "00000000-0000-0000-0000-000000000005",
    "'Köln'": "Köln",
    "DATE '2024-01-02'": date(2024, 1, 2),
    "TIMESTAMPTZ '2024-10-27 02:30+01'": datetime(2024, 10, 27, 1, 30, tzinfo=UTC),
    "'infinity'::DATE": date.max,
    "'-infinity'::TIMESTAMP": datetime.min,
    "'infinity'::TIMESTAMPTZ": datetime(9999, 12, 31, tzinfo=UTC),
    "0.1::FLOAT8 + 0.2::FLOAT8": 0.1 + 0.2,
}


def assert_meanings(folder, meanings, **source):
    table = run_query(folder.project, "crm", Query(query=f"SELECT {', '.join(meanings)}", **source))
    assert dict(zip(meanings, table.to_pylist()[0].values(), strict=True)) == meanings


def test_values_of_duckdb_keep_their_meaning(folder):
    duckdb.connect(folder.path / "crm.db").close()
    own = {"5::HUGEINT": 5, f"{2**128 - 1}::UHUGEINT": str(2**128 - 1), "'-7'::BIGNUM": -7, "'01'::BIT": "01"}
    assert_meanings(folder, MEANINGS | own, url="duckdb:///crm.db")


def test_values_of_postgresql_keep_their_meaning_under_any_settings(folder, postgres, monkeypatch):
    monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
    settings = [
        "DateStyle = German",
        "IntervalStyle = iso_8601",
        "TimeZone = 'Asia/Tokyo'",
        "extra_float_digits = 0",
    ]
    with psycopg.connect(postgres.url, password=PASSWORD, autocommit=True) as connection:
        connection.execute("CREATE DATABASE odd ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
        for setting in settings:
            connection.execute(f"ALTER DATABASE odd SET {setting}")
    own = {"DATE '20000-01-02'": "20000-01-02"}
    url = postgres.url.removesuffix("postgres") + "odd"
    assert_meanings(folder, MEANINGS | own, url=url, password_env="CRM_PASSWORD")


def test_a_result_in_parts_has_one_type_and_must_fit_in_memory(folder, database, monkeypatch):
    source, execute = database
    monkeypatch.setattr(source_queries, "_FETCH_ROWS", 1)
    execute("INSERT INTO customers (id, spend) VALUES ('c1', NULL), ('c2', 2), ('c3', 2.5)")
    assert run_query(folder.project, "crm", Query(**source))["spend"].to_pylist() == [None, 2, 2.5]
    nothing = Query(**source | {"query": "SELECT id, id FROM customers WHERE age > 1"})
    assert run_query(folder.project, "crm", nothing).to_pydict() == {"id": [], "id.1": []}
    monkeypatch.setattr(memory, "total_memory", lambda: 1)
    with pytest.raises(DataError, match=r"databases\.crm.* memory.*Select fewer"):
        run_query(folder.project, "crm", Query(**source))
