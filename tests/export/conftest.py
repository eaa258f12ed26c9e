import pytest

from tests.export.models import CLASSES, project_with_champion


@pytest.fixture(scope="session")
def champions(tmp_path_factory):
    """A project for each task."""
    return {task: project_with_champion(tmp_path_factory.mktemp(task), task) for task in CLASSES}
