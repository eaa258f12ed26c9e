import importlib
import logging
import os
from pathlib import Path

import pytest

from tests.projects import Folder


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="also run the tests that do not fit in the time of CI"
    )
    parser.addoption("--kills", type=int, default=2, help="how many random kills the crash tests make")
    parser.addoption(
        "--dense", action="store_true", help="try each command with every full disk and harmed file"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("slow"):
        return
    kept, left_out, functions = [], [], set()
    for item in items:
        function = item.path, item.originalname
        is_repeat = item.get_closest_marker("slow_after_first") and function in functions
        (left_out if is_repeat or item.get_closest_marker("slow") else kept).append(item)
        functions.add(function)
    config.hook.pytest_deselected(items=left_out)
    # The manual's examples take minutes. As the last file, they would leave the other process idle.
    items[:] = sorted(kept, key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the folder of public tables is not here")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory, worker_id):
    """No test touches the user's own servers or Prefect settings. Parallel workers share one home."""
    own = tmp_path_factory.getbasetemp()
    home = (own if worker_id == "master" else own.parent) / "home"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PREFECT_", "REGROW_"))]:
            patch.delenv(name)
        patch.setenv("REGROW_HOME", str(home))
        patch.setenv("PREFECT_HOME", str(home / "client"))
        yield


@pytest.fixture(scope="session")
def prefect(_own_home):
    """The one Prefect server that every ad-hoc run in the tests joins."""
    from regrow.deployments.server.connection import using_server

    importlib.import_module("regrow.checks.validation")  # or each run would import it in a new process
    with using_server() as server:
        yield server


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "project")


@pytest.fixture(autouse=True)
def _plain_logging():
    """A command that ran in this process leaves its handler on regrow's logger."""
    yield
    logger = logging.getLogger("regrow")
    logger.handlers, logger.propagate = [], True
