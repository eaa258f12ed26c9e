import os
import sys
from pathlib import Path

import pytest

from regrow.clock import now
from regrow.storage.registry.state import Entry, editing_registry
from tests.projects import churners


@pytest.fixture
def drafted(folder):
    """A project with a spec and no rows."""
    folder.run("init", folder.write("first.csv", churners(200)), "--target", "churn")
    return folder


@pytest.fixture
def listed(drafted):
    """Its registry lists versions, which is all that status and completion read of them."""
    with editing_registry(drafted.project) as registry:
        registry.versions = [Entry(f"v{number}", now(), "promoted", "") for number in (1, 2, 3)]
        registry.versions[0].pruned, registry.champion = True, "v2"
    return drafted


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
