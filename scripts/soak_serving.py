"""Checks of `regrow serve` and prefect.yaml that take too long for CI: pytest scripts/soak_serving.py"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import pytest

from regrow.deployments.adhoc import pointed_at
from regrow.deployments.server.connection import using_server
from tests.deployments.services import REGROW, Api, Serve, eventually, free_port, processes, tree
from tests.projects import Folder, churners

RETRAIN = "retrain/churn"


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Folder:
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "REGROW_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("REGROW_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    return Folder(tmp_path / "churn").start(churners(1500), "--key", "id", "--time", "day")


@pytest.fixture
def serve(tmp_path: Path, folder: Folder) -> Iterator[Serve]:
    served = Serve(tmp_path / "home", [folder])
    yield served
    if served.process.poll() is None:
        served.stop()


def running_retrain(serve: Serve) -> dict[str, str]:
    run = serve.api.start(RETRAIN)
    eventually(lambda: serve.api.state(run) == "Running")
    return run


def test_missed_schedules_lead_to_one_retrain(folder: Folder, serve: Serve) -> None:
    folder.edit(schedule={"retrain": "* * * * *"})
    time.sleep(60 - time.time() % 60)  # so that none comes due before the kill
    serve.start()
    missed = eventually(lambda: serve.api.runs(folder)[:2])
    serve.kill_tree()
    time.sleep((datetime.fromisoformat(missed[1]["expected_start_time"]) - datetime.now(UTC)).total_seconds())
    serve.start()
    assert [serve.api.ended(run)["state_name"] for run in missed] == ["Skipped", "Completed"]
    eventually(lambda: [run["state_name"] for run in serve.api.runs(folder)].count("Completed") == 2)


def test_each_part_can_be_killed_alone(folder: Folder, serve: Serve) -> None:
    def kill(part: str) -> None:
        commands = {pid: processes().get(pid, (0, ""))[1] for pid in tree(serve.process.pid)}
        os.kill(next(pid for pid, command in commands.items() if part in command), signal.SIGKILL)

    serve.start()
    with folder.project.lock("ingest"):  # holds each retrain at its first step
        run = running_retrain(serve)
        kill("run_process")
        assert serve.api.ended(run)["state_name"] == "Crashed"

        run, family = running_retrain(serve), tree(serve.process.pid)
        serve.process.kill()
        eventually(lambda: not set(family) & processes().keys())
        assert serve.start().api.ended(run)["state_name"] == "Crashed"

        run = running_retrain(serve)
        serve.stop()
        assert serve.start().api.state(run) == "Cancelled"

        run = running_retrain(serve)
        kill("server.process")
        eventually(lambda: "Starting it again" in serve.log.read_text())
    assert serve.api.ended(run)["state_name"] == "Completed"
    assert folder.run("status")["champion"] == "v1"


def test_a_hung_run_holds_up_other_projects_for_one_turn(
    folder: Folder, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    from prefect import get_client

    from regrow.deployments.dispatcher import Dispatcher
    from regrow.deployments.schedules import ProjectDeployments

    other = Folder(tmp_path / "other").start(churners(300))
    served = [ProjectDeployments(folder.project, "churn"), ProjectDeployments(other.project, "other")]
    with using_server() as server, pointed_at(server), get_client(sync_client=True) as client:
        api, dispatcher = Api(server.url, server.password), Dispatcher(server, client, served)
        for each in served:
            each.follow_edits(client)

        def state(run: dict[str, str]) -> str:
            dispatcher.tick()
            return api.state(run)

        with folder.project.lock("ingest"):
            hung = api.start(RETRAIN)
            eventually(lambda: state(hung) == "Running")
            waiting = api.start("retrain/other")
            assert state(waiting) == "Scheduled"
            monkeypatch.setattr("regrow.deployments.dispatcher._TURN_SECONDS", 0)
            eventually(lambda: state(waiting) == "Completed")
            assert state(hung) == "Running"
            dispatcher.stop()


def test_serve_starts_beside_a_notebook_and_spares_its_run(folder: Folder, serve: Serve) -> None:
    cell = f"import regrow; print(regrow.train(project={str(folder.path)!r}).decision, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-Pc", cell], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as notebook:
        with folder.project.lock("ingest"):
            eventually(lambda: folder.run("status")["retraining"])
            [run] = serve.start().api.runs(folder)
            queued = serve.api.start(RETRAIN)
            time.sleep(6)
            assert (serve.api.state(run), serve.api.state(queued)) == ("Running", "Scheduled")
        assert serve.api.ended(run)["state_name"] == "Completed"
        assert serve.api.ended(queued)["name"] == "churn (nothing new)"
        subprocess.run([*REGROW, "train", "--force", "--project", str(folder.path)], check=True)
        family = tree(notebook.pid)
        assert notebook.communicate(b"\n")[0] == b"promoted\n"
    eventually(lambda: not set(family) & processes().keys())


def test_prefect_yaml_runs_on_a_worker(folder: Folder, tmp_path: Path) -> None:
    template = (files("regrow.deployments") / "prefect.yaml").read_text()
    (tmp_path / "prefect.yaml").write_text(template.replace("/srv/churn", str(folder.path)))
    folder.edit(monitor={"retrain_on_drift": True})
    folder.write("today.csv", churners(100, start=1500))
    with using_server(free_port()) as server:
        server.wait_until_up()
        api, prefect = (
            Api(server.url, server.password),
            [sys.executable, "-P", "-m", "prefect", "--no-prompt"],
        )
        variables = os.environ | server.client_settings() | {"PREFECT_WORKER_QUERY_SECONDS": "2"}
        for command in ("work-pool create regrow --type process", "deploy --all"):
            subprocess.run([*prefect, *command.split()], cwd=tmp_path, env=variables, check=True)
        with subprocess.Popen([*prefect, "worker", "start", "--pool", "regrow"], env=variables) as worker:
            try:
                runs = [
                    api.ended(api.start(RETRAIN)),
                    api.ended(api.start("score/churn", source="today.csv")),
                ]
                folder.ingest("older.csv", churners(1500, start=5000).assign(age=lambda rows: rows.age + 25))
                runs.append(api.ended(api.start("monitor/churn")))
                runs += [api.ended(run) for run in api.runs(folder) if "drift" in run["tags"]]
            finally:
                worker.kill()
    assert [run["state_name"] for run in runs] == ["Completed"] * 4
    assert [run["name"] for run in runs] == ["churn v1"] * 3 + ["churn v2"]
    assert len(list(folder.path.glob("scores/*-today.csv"))) == 1
