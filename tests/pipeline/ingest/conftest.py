import os

import pytest

from tests.pipeline.ingest.postgres import programs, running_postgres


@pytest.fixture(scope="session")
def postgres():
    if not programs() and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as server:
        yield server
