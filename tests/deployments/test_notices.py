"""What is retried, and what the user is told."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.deployments.services import eventually
from tests.projects import churners


@pytest.mark.slow
def test_a_database_that_is_briefly_busy_is_retried(folder, api, hook):
    folder.start(
        churners(400),
        "--key",
        "id",
        databases={"crm": {"url": "sqlite:///crm.db", "query": "SELECT * FROM t"}},
    )
    with closing(sqlite3.connect(folder.path / "crm.db", check_same_thread=False)) as database:
        churners(100, start=400).to_sql("t", database, index=False)
        database.execute("BEGIN EXCLUSIVE")

        def release_after_a_failure():
            try:
                eventually(
                    lambda: any(
                        t["state_name"] == "AwaitingRetry" for r in api.runs(folder) for t in api.tasks(r)
                    )
                )
            finally:
                database.rollback()

        releasing = threading.Thread(target=release_after_a_failure)
        releasing.start()
        assert folder.run("train")["decision"] == "promoted"
        releasing.join()
    read = api.tasks(api.runs(folder)[0])[0]
    assert (read["name"], read["state_name"]) == ("read database crm", "Completed")
    assert read["run_count"] > 1
    assert folder.run("status")["rows"] == 500
    assert hook.calls == [("/ping", None)]


def test_bad_data_is_not_retried_and_is_told(folder, api, hook):
    folder.start(churners(400), sources=["incoming"])
    folder.write("incoming/<!here>.csv", churners(100, start=400).assign(age="old"))
    message = folder.refuse("train")
    [run] = api.runs(folder)
    assert [(task["state_name"], task["run_count"]) for task in api.tasks(run)] == [
        ("Completed", 1),
        ("Failed", 1),
    ]
    [(path, told)] = hook.calls
    assert (path, told["event"], told["run"]) == ("/s3cret", "failed", run["id"])
    assert "'old'" in message and "'old'" not in str(told)
    assert "<!here>" in told["message"] and "<" not in told["text"]
    eventually(lambda: any(event["payload"]["run"] == run["id"] for event in api.events("regrow.failed")))


@pytest.mark.slow
def test_a_rejection_is_told(folder, api, hook):
    folder.start(churners(2000), "--key", "id").run("train")
    folder.edit(drop=[], learn={"params": {"min_data_in_leaf": 900}})
    folder.ingest("more.csv", churners(2000, start=2000))
    run = folder.run("train")
    assert run["decision"] == "rejected"
    [told] = hook.told("rejected")
    assert told["version"] == "v2" and run["reason"] in told["message"]
    assert not hook.told("promoted")


def test_a_pause_does_not_come_between_a_version_and_its_notice(folder, api, hook, monkeypatch):
    from prefect._flow_run_suspension import mark_flow_run_suspension_requested
    from prefect.context import FlowRunContext
    from prefect.exceptions import Pause
    from prefect.states import Suspended

    from regrow.tasks import release

    def paused_from_here(*arguments, register=release.register):
        assert mark_flow_run_suspension_requested(FlowRunContext.get().flow_run.id, Suspended())
        return register(*arguments)

    folder.start(churners(400), notify={"events": ["promoted"]})
    monkeypatch.setattr(release, "register", paused_from_here)
    with pytest.raises(Pause):
        folder.run("train")
    assert [told["version"] for told in hook.told("promoted")] == ["v1"]


def test_an_error_in_the_report_is_told_and_so_is_the_decision(folder, api, hook, monkeypatch):
    folder.start(churners(400), notify={"events": ["promoted", "alert", "failed"]})
    folder.project.reports.write_text("a file where the folder belongs")
    monkeypatch.setattr("regrow.pipeline.retrain.register.gather_facts", lambda *_: float("a cell"))
    run = folder.run("train")
    assert (run["decision"], run["champion"], run["report"]) == ("promoted", "v1", None)
    no_facts, no_report = run["worries"][:2]
    assert "ValueError" in no_facts and "a cell" not in no_facts
    assert "report of v1 was not written. NotADirectoryError" in no_report
    assert [told["message"] for told in hook.told("alert")] == [no_facts, no_report]
    assert [told["version"] for told in hook.told("promoted") + hook.told("failed")] == ["v1"]
    tasks = api.tasks(api.runs(folder)[0])
    assert [task["name"] for task in tasks if task["state_name"] != "Completed"] == ["report"]
    folder.project.reports.unlink()
    assert no_facts in Path(folder.run("report")["report"]).read_text()


@pytest.mark.slow
def test_a_failing_webhook_neither_fails_a_run_nor_shows_its_url(folder, api, hook, monkeypatch):
    monkeypatch.setenv("REGROW_WEBHOOK_URL", f"{hook.url}/s3cret/status/500")
    result = folder.start(churners(400), notify={"events": ["promoted"]}).invoke("train")
    assert result.exit_code == 0
    assert "REGROW_WEBHOOK_URL could not be called (status 500)" in result.stderr
    [alert] = folder.run("status")["alerts"]
    assert "status 500" in alert and "v1 promoted" in alert
    assert "s3cret" not in alert + result.output + str(api.post("/logs/filter", sort="TIMESTAMP_DESC"))
