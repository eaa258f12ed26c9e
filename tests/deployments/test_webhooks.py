"""What the webhook is sent, and what is left of a notice that it did not take."""

import logging
import socket
import socketserver
import threading

import pytest

from regrow.storage.records import read_alerts
from regrow.tasks import webhooks
from tests.deployments.services import Listener

HOSTILE = "<!channel> <users/all> @everyone <@1> <at>Ann</at> [bank](link) " + "😀" * 3000


@pytest.fixture
def project(folder, monkeypatch):
    monkeypatch.setattr(webhooks, "_PAUSES_SECONDS", (0,))
    folder.write("regrow.toml", "")
    return folder.project


@pytest.fixture
def send(project, hook, monkeypatch):
    def to(path, message="It broke."):
        monkeypatch.setenv("REGROW_WEBHOOK_URL", hook.url + path)
        webhooks.post(project, "failed", message, {"run": "1"})
        return hook.calls[-1][1]

    return to


def alerts(project):
    return [alert.message for alert in read_alerts(project).values()]


def assert_harmless(text):
    assert text.startswith("project: ") and "everyone" in text
    assert "@everyone" not in text and "](" not in text
    assert len(text.encode("utf-16-le")) <= 2 * 2000


def test_slack_and_programs_get_the_text_and_the_fields(send):
    body = send("/services/T0/B0/s3cret", HOSTILE)
    assert_harmless(body["text"])
    assert "<" not in body["text"]
    assert (body["event"], body["message"], body["run"]) == ("failed", HOSTILE, "1")


def test_discord_gets_content_that_mentions_nobody(send):
    body = send("/api/webhooks/123/s3cret?thread_id=4", HOSTILE)
    assert_harmless(body["content"])
    assert body["allowed_mentions"] == {"parse": []}
    assert "text" in send("/api/webhooks/123/s3cret/slack")


def test_google_chat_gets_no_field_but_text(send):
    body = send("/v1/spaces/AAAA/messages?key=k&token=t", HOSTILE)
    assert_harmless(body["text"])
    assert list(body) == ["text"] and "<" not in body["text"]


@pytest.mark.parametrize("start", ["", "/powerautomate/automations/direct"])
def test_teams_gets_a_card(send, start):
    body = send(f"{start}/workflows/0a1b/triggers/manual/paths/invoke?sig=s3cret", HOSTILE)
    [attachment] = body["attachments"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert_harmless(attachment["content"]["body"][0]["inlines"][0]["text"])
    assert len(str(body).encode()) < 28_000


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_that_keeps_the_body_is_followed(send, hook, project, status):
    assert send(f"/status/{status}")["message"] == "It broke."
    assert hook.calls[-1][0] == "/moved" and not alerts(project)


@pytest.mark.parametrize("status", [301, 302, 303, 400, 429, 500])
def test_a_missed_notice_stands_in_status_until_it_is_delivered(send, hook, project, status):
    send(f"/status/{status}")
    webhooks.ping(project)
    [alert] = alerts(project)
    assert f"status {status}" in alert and "It broke." in alert
    assert "/moved" not in dict(hook.calls)

    send("/fixed", "Something else.")
    assert alerts(project) == [alert]
    webhooks.ping(project)
    assert alert in hook.calls[-1][1]["message"] and not alerts(project)


def test_a_ping_follows_redirects_and_its_failure_stands_in_status(project, hook, monkeypatch):
    for status, expected in ((404, 1), (302, 0)):
        monkeypatch.setenv("REGROW_PING_URL", f"{hook.url}/status/{status}")
        webhooks.ping(project)
        assert len(alerts(project)) == expected


@pytest.mark.parametrize(
    "url", ["{closed}/s3cret", "{closed}/s3cret with spaces", "s3cret", "http://[s3cret"]
)
def test_an_unusable_url_is_told_of_but_never_shown(url, project, monkeypatch, caplog):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        closed = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        monkeypatch.setenv("REGROW_WEBHOOK_URL", url.format(closed=closed))
        webhooks.post(project, "failed", "It broke.", {})
    assert "could not be called" in alerts(project)[0]
    assert "s3cret" not in caplog.text + alerts(project)[0]


def test_no_library_logs_the_url(send, caplog):
    with caplog.at_level(logging.DEBUG):
        send("/s3cret")
    assert "s3cret" not in caplog.text


def test_a_broken_spec_is_told_to_its_own_webhook(folder, project, hook, monkeypatch):
    folder.write("regrow.toml", 'tagret = "y"\n[notify]\nwebhook_env = "OURS"')
    webhooks.post(folder.project, "failed", "It broke.", {})
    assert "not set" in alerts(project)[0]
    monkeypatch.setenv("OURS", f"{hook.url}/ours")
    webhooks.post(folder.project, "failed", "It broke.", {})
    folder.write("regrow.toml", "target =")
    webhooks.post(folder.project, "failed", "It broke.", {})
    assert [path for path, _ in hook.calls] == ["/ours", "/s3cret"]


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS5 proxy that answers for the host it is asked for."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.server.host = self.rfile.read(self.rfile.read(5)[4])
        self.rfile.read(2)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        self.rfile.readline()
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        self.rfile.read()


@pytest.fixture
def elsewhere(monkeypatch):
    """A webhook that only a proxy can reach. Its name is never looked up."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments):
        assert host == "127.0.0.1"
        return look_up(host, *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("REGROW_WEBHOOK_URL", "http://chat.invalid/s3cret")
    monkeypatch.setenv("no_proxy", "::1/128")


def test_a_webhook_elsewhere_takes_the_proxy(project, elsewhere, monkeypatch):
    with Listener() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        webhooks.post(project, "failed", "It broke.", {})
    assert [path for path, _ in proxy.calls] == ["http://chat.invalid/s3cret"]


def test_a_webhook_elsewhere_takes_a_socks_proxy(project, elsewhere, monkeypatch):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        webhooks.post(project, "failed", "It broke.", {})
    assert (alerts(project), proxy.host) == ([], b"chat.invalid")
