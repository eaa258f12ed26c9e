"""Starting or joining regrow's Prefect server. This does not import Prefect, so both processes load it at once."""

import fcntl
import http.client
import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import platformdirs

from regrow.errors import RegrowError
from regrow.storage.locks import is_locked, locked
from regrow.system.files import replacing

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
HISTORY_DAYS = 90
_START_SECONDS = 300
_STOP_SECONDS = 15


class Home:
    """The user's folder for the server, which all their projects share."""

    def __init__(self) -> None:
        self.folder = (
            Path(os.environ.get("REGROW_HOME") or platformdirs.user_state_path("regrow")).resolve() / "server"
        )
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.password_path = self.folder / "password"
        self.claims = self.folder / "claims"
        self.start_lock = self.folder / "start.lock"
        self.migration_lock = self.folder / "migration.lock"
        self.serve_lock = self.folder / "serve.lock"
        """Locked by `regrow serve`. It contains the port."""

    def password(self) -> str:
        """As `user:password`. It is created on first use, so the caller must hold the start lock."""
        if not self.password_path.exists():
            with replacing(self.password_path) as temporary:
                temporary.touch(mode=0o600)
                temporary.write_text(f"regrow:{secrets.token_urlsafe(24)}")
        return self.password_path.read_text().strip()

    def served_port(self) -> int | None:
        """The port of the `regrow serve` that is running, if one is."""
        return (int(self.serve_lock.read_text() or 0) or None) if is_locked(self.serve_lock) else None


class Server:
    """With a `ui_port` it has the UI and the scheduler. With None it only records runs.

    All servers share one database, so `regrow serve` and ad-hoc runs never wait for each other's server to end.
    """

    password: str

    def __init__(self, home: Home, ui_port: int | None) -> None:
        self.home, self.ui_port, self.port = home, ui_port, ui_port or 0
        name = f"server-{ui_port}" if ui_port else "server"
        self.log_path = home.folder / f"{name}.log"
        self.server_lock = home.folder / f"{name}.lock"
        """Locked by the running server. It contains the port."""
        self.clients_lock = home.folder / f"{name}.clients.lock"
        """Each process that needs the server holds a shared lock on it. The server stops when none does."""
        self._process: subprocess.Popen[bytes] | None = None
        self._was_up = False

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.url}/api"

    def client_settings(self) -> dict[str, str]:
        return {
            "PREFECT_API_URL": self.api_url,
            "PREFECT_API_AUTH_STRING": self.password,
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        }

    def is_running(self) -> bool:
        return is_locked(self.server_lock)

    def start(self) -> None:
        """Start it in the background, unless it is running."""
        with locked(self.home.start_lock):
            self.password = self.home.password()
            if not self.is_running():
                self._process = _spawn(self, is_restart=self._was_up)
            self.port = int(self.server_lock.read_text())

    def wait_until_up(self) -> None:
        """The port is open from the start, so one request waits until the server is ready."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=_START_SECONDS)
        with self.explain_errors(OSError), closing(connection):
            connection.request("GET", "/api/health")
            connection.getresponse().read()
            self._was_up = True

    @contextmanager
    def explain_errors(self, kind: type[Exception]) -> Iterator[None]:
        """Turn a failed request to the server into a message that says what to do."""
        try:
            yield
        except kind:
            raise RegrowError(
                f"Prefect's server failed; {self.log_path} says why. Check that the disk has room. "
                f"If its database is damaged, delete {self.home.folder}, which holds only the history of runs."
            ) from None

    def restart_on_crash(self, until: threading.Event) -> None:
        """If the server dies, start it again on the same port, while its clients are still retrying."""
        while not until.wait(1):
            if self._was_up and not self.is_running():
                log.warning("Prefect's server died. Starting it again.")
                try:
                    self.start()
                except (RegrowError, OSError) as error:
                    log.warning("%s", error)
                until.wait(_STOP_SECONDS)

    def wait_for_exit(self) -> None:
        """Wait for it to end, unless others still use it."""
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline and not _has_clients(self.clients_lock):
            if not self.is_running() and (self._process is None or self._process.poll() is not None):
                return
            time.sleep(0.02)


@contextmanager
def using_server(port: int | None = None) -> Iterator[Server]:
    """Join the user's server, or start it. It stops when its last user leaves or is killed.

    With a `port` it has the UI and the scheduler. Without one, it is the server of `regrow serve` if that is
    running, and otherwise a server that only records runs.
    """
    home, done = Home(), threading.Event()
    server = Server(home, port or home.served_port())
    with ExitStack() as stack:
        stack.callback(server.wait_for_exit)
        stack.enter_context(locked(server.clients_lock, shared=True))
        server.start()
        watcher = threading.Thread(target=server.restart_on_crash, args=[done], daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        yield server


def own_environment(home: Home) -> dict[str, str]:
    """The environment for regrow's child processes, without the user's Prefect settings and proserver."""
    return {
        **{name: value for name, value in os.environ.items() if not name.upper().startswith("PREFECT_")},
        "PREFECT_HOME": str(home.folder),
        "REGROW_HOME": str(home.folder.parent),
        "DO_NOT_TRACK": "1",
    }


def _spawn(server: Server, *, is_restart: bool) -> subprocess.Popen[bytes]:
    try:
        listener = socket.create_server((HOST, server.port))
    except OSError as error:
        raise RegrowError(
            f"Port {server.port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None
    with (
        listener,
        server.server_lock.open("w") as lock,
        server.log_path.open("a" if is_restart else "w") as output,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)  # the child inherits it
        bound = listener.getsockname()[1]
        print(bound, file=lock, flush=True)
        inherited = (listener.fileno(), lock.fileno())
        arguments = map(str, [*inherited, server.ui_port or 0])
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "regrow.deployments.server.process", *arguments],
            cwd=server.home.folder,
            env=own_environment(server.home) | _settings(server.home, bound, server.password),
            pass_fds=inherited,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C is for the run, which needs the server to record it
        )


def _settings(home: Home, port: int, password: str) -> dict[str, str]:
    """Prefect's own defaults would let any web page run code through the API."""
    settings = {
        "API_AUTH_STRING": password,
        "API_HOST": HOST,
        "API_PORT": port,
        "API_CSRF_PROTECTION_ENABLED": True,
        "API_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port},http://localhost:{port}",
        "ANALYTICS_ENABLED": False,
        "UI_API_URL": "/api",
        "UI_SHOW_PROMOTIONAL_CONTENT": False,
        "UI_STATIC_DIRECTORY": home.folder / "ui",
        "REGISTER_BLOCKS_ON_START": False,
        "SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "SERVICES_DB_VACUUM_RETENTION_PERIOD": f"P{HISTORY_DAYS}D",
        "SERVICES_SCHEDULER_MIN_SCHEDULED_TIME": "PT2M",  # so three runs ahead, and not an hour's worth
    }
    return {f"PREFECT_SERVER_{name}": str(value) for name, value in settings.items()}


def _has_clients(clients_lock: Path) -> bool:
    with clients_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return not is_locked(clients_lock)  # an exclusive lock is the server's own, as it exits
    return False
