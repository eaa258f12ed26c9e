"""One real `regrow serve`. Its schedule runs beside the earlier tests, so that its own has little to wait for."""

import os
import re
import shutil
import socket
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from regrow.storage.registry.state import read_registry
from tests.deployments.services import REGROW, Listener, Serve, eventually, processes, tree
from tests.projects import Folder, churners

EVERY_MINUTE = "* * * * *"


@pytest.fixture(scope="module")
def listener():
    with Listener() as listening:
        yield listening


@pytest.fixture(scope="module")
def eu(tmp_path_factory):
    """Left to its schedule."""
    folder = Folder(tmp_path_factory.mktemp("served") / "eu" / "churn")
    return folder.start(churners(300), "--key", "id", "--time", "day", sources=["incoming/*.csv"])


@pytest.fixture(scope="module")
def us(eu):
    """Run by hand."""
    return Folder(eu.path.parents[1] / "us" / "churn").start(churners(1500), "--key", "id", "--time", "day")


@pytest.fixture(scope="module")
def broken(us):
    """Its regrow.toml has a mistake when `serve` starts."""
    folder = Folder(us.path.parents[1] / "broken").start(churners(300))
    folder.edit(schedule={"retrain": "nightly"})
    return folder


@pytest.fixture(scope="module")
def proxy():
    with Listener() as listening:
        yield listening


@pytest.fixture(scope="module")
def serve(tmp_path_factory, broken, eu, us, listener, proxy):
    variables = {"REGROW_WEBHOOK_URL": listener.url, **proxy.variables()}
    served = Serve(tmp_path_factory.mktemp("serve"), [broken, eu, us], **variables).start()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("REGROW_HOME", str(served.home))
            assert eu.run("train")["decision"] == us.run("train")["decision"] == "promoted"
        cron = {"retrain": EVERY_MINUTE, "score": EVERY_MINUTE, "time_zone": "Pacific/Kiritimati"}
        eu.edit(schedule={**cron, "score_source": "to_score", "score_output": "scores/{date}-{name}.csv"})
        (eu.path / "to_score").mkdir()
        eu.write("incoming/more.csv", churners(8000, start=300))
        threading.Thread(target=deliver_after_promotion, args=(eu,), daemon=True).start()
        yield served
    finally:
        served.stop()


def deliver_after_promotion(folder):
    eventually(lambda: read_registry(folder.project).champion == "v2", 600)
    folder.write("new.csv", churners(200, start=8300).drop(columns="churn")).rename(
        folder.path / "to_score/new.csv"
    )


def test_it_says_where_it_is_but_never_the_password(serve):
    assert serve.ready["url"] == f"http://127.0.0.1:{serve.port}"
    assert [project["name"] for project in serve.ready["projects"]] == ["broken", "eu-churn", "us-churn"]
    assert (serve.home / "server" / "password").stat().st_mode & 0o077 == 0
    secret = serve.password.partition(":")[2]
    said = [log.read_text() for log in serve.home.rglob("*.log")]
    assert secret not in str([serve.ready, said, processes()])


def test_the_api_refuses_with_no_password_and_from_another_origin(serve):
    with httpx.Client(base_url=f"{serve.api.url}/api", trust_env=False) as stranger:
        assert stranger.get("/admin/version").status_code == 401
        assert stranger.get("/admin/version", auth=("regrow", "guess")).status_code == 401
        assert stranger.get("/csrf-token?client=me").status_code == 401
        assert stranger.post("/flows/", content='{"name": "mine"}').status_code == 403
    user = serve.api.http
    assert user.get("/admin/version", headers={"Origin": serve.api.url}).status_code == 200
    for origin in ("https://example.org", "http://127.0.0.1:1", "null"):
        assert user.get("/admin/version", headers={"Origin": origin}).status_code == 403


def test_a_run_from_the_shell_shows_there(serve, us):
    first = serve.api.runs(us)[0]
    assert (first["name"], first["state_name"], first["deployment_id"]) == ("churn v1", "Completed", None)


def test_a_second_serve_and_a_taken_port_are_refused(serve, us, tmp_path):
    def refusal(home, port):
        command = [*REGROW, "serve", str(us.path), "--port", str(port)]
        result = subprocess.run(
            command, env=os.environ | {"REGROW_HOME": str(home)}, capture_output=True, text=True
        )
        assert result.returncode == 2
        return result.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert f"already running, on port {serve.port}" in refusal(serve.home, taken.getsockname()[1])
        assert "Choose another with --port" in refusal(tmp_path, taken.getsockname()[1])


def test_a_person_logs_in_starts_a_run_and_reads_its_artifacts(serve, us):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed")
    assert chromium
    us.ingest("more.csv", churners(500, start=1500))
    outside, site, slow = [], serve.api.url, {"timeout": 180_000}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(90_000)
        page.route(lambda url: not url.startswith(site), lambda route: (outside.append(route), route.abort()))
        page.goto(site)
        page.locator("input[type=password]").fill(serve.password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").first.click()
        page.get_by_role("cell", name="us-churn retrain").get_by_role("link", name="us-churn").click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("menuitem", name="Custom run").click()
        expect(page.get_by_role("textbox", name="project")).to_have_value(str(us.path.resolve()), **slow)
        page.get_by_role("button", name="Submit").click()
        page.get_by_role("link", name="View run").click()
        expect(page.get_by_text("us-churn v2").first).to_be_visible(**slow)
        run = serve.api.ended({"id": page.url.partition("?")[0].rpartition("/")[2]})
        page.reload()
        expect(page.get_by_text("Completed").first).to_be_visible(**slow)
        assert run["state_name"] == "Completed"

        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("link", name=re.compile("churn-verdict")).first.click()
        expect(
            page.get_by_role("heading", name=re.compile("v2: (promoted|undecided|rejected)"))
        ).to_be_visible(**slow)
        page.go_back()
        page.get_by_role("link", name=re.compile("churn-charts")).first.click()
        chart = page.get_by_role("img", name="Score beside the baselines")
        assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

        page.goto(f"{site}/v2/work-pools/create")  # the page whose content Prefect would fetch from GitHub
        expect(page.get_by_text("Kubernetes").first).to_be_visible(**slow)
    assert not outside


def test_a_project_with_a_mistake_is_served_once_it_is_fixed(serve, broken):
    assert ["nightly" in str(project["fault"]) for project in serve.ready["projects"]] == [True, False, False]
    broken.edit(schedule={"retrain": "0 3 1 1 *"})
    eventually(lambda: "broken: the edited schedule is in effect" in serve.log.read_text())


@pytest.mark.parametrize(
    ("line", "is_due"),
    [
        ("0 3-3 * * *", lambda day: True),
        ("0 3 * * 1#1,5", lambda day: (day.weekday() == 0 and day.day <= 7) or day.weekday() == 4),
        ("0 3 1 * 1#2", lambda day: day.day == 1 or (day.weekday() == 0 and 7 < day.day <= 14)),
        ("0 3 */2 * 1", lambda day: day.day % 2 == 1 and day.weekday() == 0),
    ],
)
@pytest.mark.slow_after_first
def test_runs_are_scheduled_as_cron_would(serve, broken, line, is_due):
    zone = "Etc/GMT" + format((datetime.now(UTC).hour - 3) % 24 - 12, "+d")  # where it is far from 03:00
    broken.edit(schedule={"retrain": line, "time_zone": zone})
    eventually(lambda: line in serve.api.http.get("/deployments/name/retrain/broken").text)
    runs = eventually(lambda: serve.api.runs(broken))
    days = (datetime.now(ZoneInfo(zone)) + timedelta(days) for days in range(1, 100))
    expected = [day.replace(hour=3, minute=0, second=0, microsecond=0) for day in days if is_due(day)]
    assert [datetime.fromisoformat(run["expected_start_time"]) for run in runs] == expected[:3]


@pytest.mark.slow
def test_a_paused_run_ends_its_process_and_can_be_resumed(serve, us, listener):
    us.edit(
        schedule={"retrain": "0 3 29 2 1#5,5L"}
    )  # a run's process reads it too, and Prefect knows no such line
    eventually(lambda: serve.api.deployment("retrain/us-churn")["schedules"])
    with us.project.lock("ingest"):  # holds the retrain at its first step
        run = serve.api.start("retrain/us-churn")
        eventually(lambda: serve.api.state(run) == "Running")
        serve.api.pause(run)
    eventually(lambda: "retrain suspended" in serve.log.read_text())
    assert serve.api.state(run) == "Suspended" and run["id"] not in str(processes())
    serve.api.post(f"/flow_runs/{run['id']}/resume")
    assert serve.api.ended(run)["state_name"] == "Completed"
    assert not listener.told("crashed")
    us.edit(schedule=None)


def test_parameters_are_typed(serve):
    with pytest.raises(httpx.HTTPStatusError, match="409"):
        serve.api.start("retrain/us-churn", budget="plenty")


@pytest.mark.slow
def test_drift_alerts_and_asks_for_a_retrain(serve, us, listener):
    us.ingest("older.csv", churners(1500, start=5000).assign(age=lambda rows: rows.age + 25))
    assert (
        serve.api.ended(serve.api.start("monitor/us-churn", retrain_on_drift=True))["state_name"]
        == "Completed"
    )
    assert any("'age'" in alert["message"] for alert in listener.told("alert"))
    [retrain] = [run for run in serve.api.runs(us) if "drift" in run["tags"]]
    assert re.fullmatch(r"us-churn v\d", serve.api.ended(retrain)["name"])


@pytest.mark.slow
def test_a_failed_run_stands_in_status_until_one_succeeds(serve, us, listener):
    rows = churners(500, start=5000).assign(age=lambda rows: rows.age + 10)
    us.write("today.csv", rows.assign(age="unknown"))
    failed = serve.api.ended(serve.api.start("score/us-churn", source="today.csv"))
    assert failed["state_name"] == "Failed"
    assert [told["run"] for told in listener.told("failed")] == [failed["id"]]
    assert any("today.csv looks broken" in alert for alert in us.run("status")["alerts"])

    us.write("today.csv", rows)
    assert serve.api.ended(serve.api.start("score/us-churn", source="today.csv"))["state_name"] == "Completed"
    assert not any("today.csv" in alert for alert in us.run("status")["alerts"])


def test_cancelling_ends_the_process(serve, us):
    with us.project.lock("ingest"):  # holds the retrain at its first step
        run = serve.api.start("retrain/us-churn")
        eventually(lambda: serve.api.state(run) == "Running")
        serve.api.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
        eventually(lambda: serve.api.state(run) == "Cancelled")  # Prefect's engine may say Crashed first
        eventually(lambda: run["id"] not in str(processes()))


def test_a_schedule_ingests_retrains_promotes_and_scores(serve, eu):
    [schedule] = serve.api.deployment("retrain/eu-churn")["schedules"]
    assert (schedule["schedule"]["cron"], schedule["schedule"]["timezone"]) == (
        EVERY_MINUTE,
        "Pacific/Kiritimati",
    )
    eventually(lambda: eu.run("status")["champion"] == "v2")
    assert eu.run("status")["rows"] == 8300
    eventually(lambda: "eu-churn v2: retrain completed, promoted. " in serve.log.read_text())

    [output] = eventually(lambda: list(eu.path.glob("scores/[0-9]*.csv")))
    assert pd.read_csv(output)["model_version"].tolist() == ["v2"] * 200
    [run] = [run for run in serve.api.runs(eu, "score") if run["name"] == "eu-churn v2"]
    due = datetime.fromisoformat(run["expected_start_time"]).astimezone(ZoneInfo("Pacific/Kiritimati"))
    assert run["auto_scheduled"] and output.name == f"{due:%Y-%m-%d}-new.csv"

    (eu.path / "regrow.toml").write_text((eu.path / "regrow.toml").read_text().partition("[schedule]")[0])
    eventually(lambda: not serve.api.deployment("retrain/eu-churn")["schedules"])


@pytest.mark.slow
def test_after_a_kill_dead_runs_are_crashed_and_waiting_ones_run_once(serve, us, listener):
    with us.project.lock("ingest"):
        killed = serve.api.start("retrain/us-churn")
        eventually(lambda: serve.api.state(killed) == "Running")
        waiting = [serve.api.start("retrain/us-churn") for _ in range(3)]
        eventually(lambda: [serve.api.state(run) for run in waiting[:2]] == ["Skipped"] * 2)
        family = tree(serve.process.pid)
        serve.kill_tree()
    serve.start()
    assert serve.api.ended(killed)["state_name"] == "Crashed"
    assert serve.api.ended(waiting[2])["state_name"] == "Completed"
    assert killed["id"] in [told["run"] for told in listener.told("crashed")]
    assert not set(family) & processes().keys()


def test_every_patch_fits_the_installed_prefect(serve):
    assert not [log for log in serve.home.rglob("*.log") if "this version of Prefect" in log.read_text()]


def test_nothing_went_through_the_proxy(serve, proxy):
    assert proxy.calls == []
