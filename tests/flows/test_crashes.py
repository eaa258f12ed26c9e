"""Nothing is lost to a kill, Ctrl-C or a failed write. scripts/crash.sh runs these with 100 kills."""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

import regrow
from regrow.score.bundle import Bundle
from regrow.score.documents import Trial
from regrow.storage.locks import is_locked
from tests.projects import Folder, churners

FIRST, NEXT = 600, 3000

# Children fork from a process that has done the imports, so that kills land in regrow's work.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["regrow.flows.retrain", "regrow.learn.learner", "regrow.checks.validation", "regrow.cli.main"]
)


def pytest_generate_tests(metafunc):
    if "kill" in metafunc.fixturenames:
        metafunc.parametrize("kill", range(metafunc.config.getoption("kills")))


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("crashes")).start(churners(FIRST), "--key", "id")
    folder.run("train")
    folder.run("train", "--force")
    folder.write("next.csv", churners(NEXT, start=FIRST))
    return folder


@pytest.fixture
def copy(original, tmp_path):
    return Folder(shutil.copytree(original.path, tmp_path / "copy"))


def work(path, job, started):
    folder = Folder(path)
    started.set()
    if job == "promote":
        for version in itertools.islice(itertools.cycle((1, 2)), 100):
            folder.invoke("promote", version)
    else:
        folder.run(job, path / "next.csv")


def start(folder, job):
    started = FORKS.Event()
    child = FORKS.Process(target=work, args=(folder.path, job, started))
    child.start()
    assert started.wait(120)
    return child


@pytest.fixture(scope="module")
def durations(original, tmp_path_factory):
    seconds = {}
    for job in ("ingest", "train", "promote"):
        child = start(Folder(shutil.copytree(original.path, tmp_path_factory.mktemp(job) / "copy")), job)
        began = time.monotonic()
        child.join()
        assert child.exitcode == 0
        seconds[job] = time.monotonic() - began
    return seconds


def assert_sound(folder):
    """The store opens with a batch whole or absent, the champion scores, and the next run needs no repair."""
    assert len(folder.query("SELECT id FROM rows")) in (FIRST, FIRST + NEXT)
    assert regrow.load(folder.path).predict(churners(5)).shape == (5,)
    run = folder.run("train", folder.path / "next.csv")
    status = folder.run("status")
    assert (status["rows"], status["retraining"]) == (FIRST + NEXT, False)
    assert [Bundle(folder.project.versions / entry["version"]).version for entry in status["versions"]] == [
        "v1",
        "v2",
        "v3",
    ]
    assert [made for made in status["decisions"] if made["action"] == "promoted"][-1]["version"] == run[
        "champion"
    ]
    # A kill after the version was saved leaves its report to be written on request.
    assert Path(run["report"] or folder.run("report")["report"]).is_file()


def test_a_kill_at_any_moment_loses_nothing(copy, durations, kill):
    job = ("ingest", "train", "train", "promote", "train")[kill % 5]
    child = start(copy, job)
    time.sleep(np.random.default_rng(kill).random() * durations[job])
    child.kill()
    child.join()
    assert_sound(copy)


def heed_ctrl_c():
    """Tests that run as a background job inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def command(folder, *arguments, **options):
    line = [sys.executable, "-m", "regrow", *map(str, arguments)]
    return subprocess.Popen(
        line,
        cwd=folder.path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_ctrl_c,
        **options,
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def logged_trials(folder):
    return sum(path.read_text().count("\n") for path in folder.project.searches.glob("*.jsonl"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow_after_first
@pytest.mark.slow
def test_a_stopped_search_leaves_no_server_and_resumes(copy, tmp_path, stop):
    copy.edit(learn={"trials": 12})
    home = tmp_path / "home"
    process = command(
        copy, "train", "next.csv", env=os.environ | {"REGROW_HOME": str(home)}, start_new_session=True
    )
    wait_for(lambda: logged_trials(copy) >= 3)
    assert is_locked(home / "server" / "server.lock")
    assert copy.run("status")["retraining"]
    os.killpg(process.pid, stop)
    errors = process.communicate()[1]
    if stop == signal.SIGINT:
        assert (process.returncode, "Interrupted" in errors, "Traceback" in errors) == (130, True, False)
    wait_for(lambda: not is_locked(home / "server" / "server.lock"), 30)

    [log] = copy.project.searches.iterdir()
    done = log.read_bytes().splitlines()
    assert f"Resuming an interrupted search from its {len(done)} trials" in copy.invoke("train").stderr
    trials = Bundle(copy.project.versions / "v3").trials
    assert trials[: len(done)] == [msgspec.json.decode(line, type=Trial) for line in done]
    assert_sound(copy)


def test_two_retrains_take_turns_while_predict_and_status_carry_on(copy):
    copy.edit(learn={"trials": 8})
    children = [start(copy, "train") for _ in range(2)]
    wait_for(lambda: logged_trials(copy))
    assert copy.run("predict", copy.path / "next.csv", "-o", copy.path / "out.csv")["rows"] == NEXT
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert_sound(copy)  # one of them made v3, and the other then found nothing new


def train_with_little_room(path, limit):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    assert "run the command again" in Folder(path).refuse("train", path / "next.csv")


@pytest.mark.parametrize(("stored", "limit"), [(False, 20_000), (True, 2_000)])
@pytest.mark.slow_after_first
def test_a_write_that_fails_gets_a_message_and_loses_nothing(copy, stored, limit):
    if stored:
        copy.run("ingest", copy.path / "next.csv")
    child = FORKS.Process(target=train_with_little_room, args=(copy.path, limit))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert_sound(copy)
