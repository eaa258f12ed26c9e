"""Runs from a shell: whose server they use, and what it remembers of them."""

import asyncio
import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import regrow
from regrow.deployments.adhoc import pointed_at
from regrow.deployments.server.connection import HISTORY_DAYS, Home, Server, using_server
from regrow.storage.locks import is_locked
from tests.deployments.services import REGROW, Api, Listener, eventually
from tests.projects import Folder, churners

TASKS = [
    *("snapshot", "split", "baselines", "tune", "select features", "train", "gate", "refit", "register"),
    *("publish the verdict", "report", "draw the charts", "tidy up"),
]


def train(folder, **variables):
    command = [*REGROW, "train", "--project", str(folder.path)]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL)


@pytest.mark.slow
def test_two_runs_share_a_server_that_saves_all_and_later_forgets(tmp_path, monkeypatch):
    monkeypatch.setenv("REGROW_HOME", str(tmp_path / "home"))
    folders = [Folder(tmp_path / name).start(churners(400)) for name in ("old", "new")]
    with Listener() as cloud:  # stands in for Prefect Cloud, at which the user's profile points
        settings = {
            "API_URL": f"{cloud.url}/api/accounts/a/workspaces/w",
            "CLOUD_API_URL": f"{cloud.url}/api",
        }
        settings |= {
            "FLOWS_DEFAULT_RETRIES": "2",
            "LOGGING_TO_API_ENABLED": "false",
            "CLIENT_CSRF_SUPPORT_ENABLED": "false",
            "RESULTS_DEFAULT_STORAGE_BLOCK": "s3-bucket/results",
        }
        lines = [f'PREFECT_{name} = "{value}"' for name, value in (settings | {"API_KEY": "pnu_key"}).items()]
        (tmp_path / "profiles.toml").write_text("\n".join(['active = "cloud"', "[profiles.cloud]", *lines]))
        runs = [train(folder, PREFECT_HOME=str(tmp_path)) for folder in folders]
        assert [run.wait() for run in runs] == [0, 0]
        assert cloud.calls == []
    assert not is_locked(Server(Home(), None).server_lock)

    with closing(sqlite3.connect(Home().folder / "prefect.db")) as database, database:
        saved = database.execute(
            "SELECT f.name, t.name, t.state_name FROM task_run t JOIN flow_run f ON f.id = flow_run_id"
        )
        assert sorted(saved) == sorted(
            (f"{n} v1", task, "Completed") for n in ("old", "new") for task in TASKS
        )
        assert database.execute("SELECT count(*) FROM events WHERE event = 'regrow.promoted'").fetchone() == (
            2,
        )
        assert database.execute(
            "SELECT DISTINCT empirical_policy ->> 'retries' FROM flow_run"
        ).fetchall() == [(0,)]
        assert database.execute("SELECT count(DISTINCT flow_run_id) FROM log").fetchone() == (2,)
        database.execute(
            "UPDATE flow_run SET end_time = datetime('now', ?) WHERE name = 'old v1'",
            [f"-{HISTORY_DAYS + 1} days"],
        )
    with using_server() as server:
        api = Api(server.url, server.password)
        eventually(lambda: [run["name"] for run in api.post("/flow_runs/filter")] == ["new v1"])
        eventually(lambda: {found["key"][:3] for found in api.post("/artifacts/filter")} == {"new"})


@pytest.mark.slow
def test_a_killed_run_is_marked_crashed_by_its_own_project_alone(tmp_path, prefect, api, hook):
    from prefect import get_client

    from regrow.deployments.claims import mark_crashed_runs

    held, other = (Folder(tmp_path / name).start(churners(400)) for name in ("held", "other"))
    with held.project.lock("ingest"):
        process = train(held)
        try:
            [run] = eventually(lambda: [run for run in api.runs(held) if run["state_name"] == "Running"])
            with pointed_at(prefect), get_client(sync_client=True) as client:
                mark_crashed_runs(prefect.home, client, held.project)
            assert api.state(run) == "Running"
        finally:
            process.kill()
            process.wait()
    other.run("train")
    assert not hook.told("crashed")
    held.run("train")
    assert [run["state_name"] for run in api.runs(held)] == ["Crashed", "Completed"]
    assert [told["run"] for told in hook.told("crashed")] == [run["id"]]


@pytest.mark.slow
def test_a_run_that_ends_takes_all_of_its_tasks_along(prefect, api):
    from prefect import flow, get_client, states, task

    from regrow.deployments.claims import end_run

    trial = task(lambda: None)
    with pointed_at(prefect), get_client(sync_client=True) as client:
        run = client.create_flow_run(flow(name="long")(lambda: None))
        for number in range(201):  # the first and the last are under way, so one is on the second page
            state = states.Completed() if number % 200 else states.Running()
            client.create_task_run(trial, run.id, str(number), state=state)
        end_run(client, run, states.Crashed())
    crashed = {"state": {"type": {"any_": ["CRASHED"]}}}
    assert api.post("/task_runs/count", flow_runs={"id": {"any_": [str(run.id)]}}, task_runs=crashed) == 2


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning", "error:coroutine")
def test_a_notebooks_run_is_whole_despite_proxies_and_a_pause(folder, api, hook, monkeypatch):
    from regrow.tasks import data

    def paused_in_the_ui(*arguments, split=data.split):
        assert api.pause(api.runs(folder)[0])["status"] == "ACCEPT"
        return split(*arguments)

    async def cell():
        return regrow.train(project=folder.path)

    folder.start(churners(400))
    monkeypatch.setattr(data, "split", paused_in_the_ui)
    with Listener() as proxy:
        for name, value in proxy.variables().items():
            monkeypatch.setenv(name, value)
        before = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        assert asyncio.run(cell()).decision == "promoted"
        assert before == {
            name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")
        }
        assert proxy.calls == []
    [run] = api.runs(folder)
    assert run["state_name"] == "Completed"
    assert [task["name"] for task in api.tasks(run)] == TASKS
    assert "Finished in state Completed" in str(
        api.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}}, sort="TIMESTAMP_DESC", limit=1)
    )
    assert hook.calls == [("/ping", None)]


@pytest.mark.slow
def test_only_a_version_that_goes_live_is_compiled(folder, api):
    folder.start(churners(400))
    folder.edit(compile={"seconds": 0.001})  # too short for a build to start
    assert folder.run("train")["decision"] == "promoted"
    folder.run("pin")
    assert folder.run("train", "--force")["decision"] == "undecided"
    live, waiting = ({task["name"] for task in api.tasks(run)} - set(TASKS) for run in api.runs(folder))
    assert (live, waiting) == ({"compile", "check the C library"}, set())


@pytest.fixture
def unused_home(tmp_path, monkeypatch, prefect):
    monkeypatch.setenv("REGROW_HOME", str(tmp_path / "home"))
    return Home()


@pytest.mark.slow
def test_the_users_own_server_is_used(folder, prefect, api, unused_home):
    own = {"PREFECT_API_URL": prefect.api_url, "PREFECT_API_AUTH_STRING": prefect.password}
    with Listener() as proxy:
        assert train(folder.start(churners(400)), **own, **proxy.variables()).wait() == 0
        assert proxy.calls == []
    [run] = api.runs(folder)
    assert [task["name"] for task in api.tasks(run)] == TASKS
    assert not unused_home.password_path.exists()


@pytest.mark.slow
def test_an_own_server_that_refuses_is_one_message(folder, prefect, api, unused_home):
    command = [*REGROW, "train", "--project", str(folder.start(churners(400)).path)]
    variables = os.environ | {"PREFECT_API_URL": f"{prefect.url}/api"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 2
    assert "PREFECT_API_URL cannot be used" in result.stderr
    assert "Traceback" not in result.stderr


def test_runs_that_start_at_once_are_not_sent_back_to_wait(api):
    flow = api.post("/flows/", name="crowded")

    def start(number):
        return api.post("/flow_runs/", flow_id=flow["id"], name=str(number), state={"type": "PENDING"})[
            "name"
        ]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, range(24))) == list(map(str, range(24)))
    assert len(api.post("/flow_runs/filter", flows={"name": {"any_": ["crowded"]}})) == 24
