import pytest

from tests.deployments.services import Api, Listener


@pytest.fixture
def api(prefect):
    prefect.wait_until_up()
    return Api(prefect.url, prefect.password)


@pytest.fixture
def hook(monkeypatch):
    with Listener() as listener:
        monkeypatch.setenv("REGROW_WEBHOOK_URL", f"{listener.url}/s3cret")
        monkeypatch.setenv("REGROW_PING_URL", f"{listener.url}/ping")
        yield listener
