import os
import sys
from pathlib import Path

import pytest

from regrow.clock import now
from regrow.storage.ledger import Entry, editing_ledger
from tests.projects import churners


@pytest.fixture
def drafted(folder):
    """A project with a spec and no rows."""
    folder.run("init", folder.write("first.csv", churners(200)), "--target", "churn")
    return folder


@pytest.fixture
def listed(drafted):
    """Its ledger lists versions, which is all that status and completion read of them."""
    with editing_ledger(drafted.project) as ledger:
        ledger.versions = [Entry(f"v{number}", now(), "promoted", "") for number in (1, 2, 3)]
        ledger.versions[0].pruned, ledger.champion = True, "v2"
    return drafted


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
