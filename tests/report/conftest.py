import shutil

import numpy as np
import pytest

from tests.projects import Folder, customers
from tests.report.pages import GONE, hostile_churners


def _trained(factory, frame, *options, **settings):
    folder = Folder(factory.mktemp("trained") / "project").start(frame, *options, **settings)
    folder.run("train")
    return folder


@pytest.fixture(scope="session")
def binary(prefect, tmp_path_factory):
    options = "--key", "id", "--time", "day", "--positive", GONE
    return _trained(tmp_path_factory, hostile_churners(900), *options, learn={"trials": 5})


@pytest.fixture(scope="session")
def multiclass(prefect, tmp_path_factory):
    frame = customers(900)
    frame["band"] = [
        f"class {chr(65 + rank)}" for rank in (frame["value"].rank().astype(int) - 1) * 26 // 900
    ]
    settings = {"trials": 1, "params": {"num_iterations": 8}}
    return _trained(
        tmp_path_factory,
        frame[["age", "plan", "spend", "band"]],
        "--task",
        "multiclass",
        target="band",
        learn=settings,
    )


@pytest.fixture(scope="session")
def regression(prefect, tmp_path_factory):
    frame = customers(400)[["age", "plan", "spend", "value"]]
    return _trained(tmp_path_factory, frame, target="value", learn={"trials": 1})


@pytest.fixture(scope="session")
def ranking(prefect, tmp_path_factory):
    frame = customers(480)
    frame["grade"], frame["query"] = np.digitize(frame["value"], [-20, -5, 10]), np.arange(480) // 8
    options = "--task", "ranking", "--group", "query"
    columns = ["age", "plan", "spend", "grade", "query"]
    return _trained(tmp_path_factory, frame[columns], *options, target="grade", learn={"trials": 1})


@pytest.fixture
def copy_of(tmp_path):
    """For tests that change a project."""
    return lambda folder: Folder(shutil.copytree(folder.path, tmp_path / "copy"))
