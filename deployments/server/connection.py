"""Starting or joining regrow's Prefect server. This imports no Prefect, so both can load at once."""

import fcntl
import http.client
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from regrow.deployments.server.home import Home, Slot
from regrow.errors import RegrowError
from regrow.storage.locks import is_locked, locked

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
HISTORY_DAYS = 90
_START_SECONDS = 300
_STOP_SECONDS = 15


class Server:
    password: str

    def __init__(self, slot: Slot) -> None:
        self.slot, self.home = slot, slot.home
        self.port = slot.port or 0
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
        return is_locked(self.slot.server_lock)

    def start(self) -> None:
        """In the background, unless it is running."""
        with locked(self.home.start_lock):
            self.password = self.home.password()
            if not self.is_running():
                self._process = _spawn(self.slot, self.port, self.password, again=self._was_up)
            self.port = int(self.slot.server_lock.read_text())

    def wait_until_up(self) -> None:
        """The port listens from the start, so one request waits just as long as it must."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=_START_SECONDS)
        with self.explaining(OSError), closing(connection):
            connection.request("GET", "/api/health")
            connection.getresponse().read()
            self._was_up = True

    @contextmanager
    def explaining(self, fault: type[Exception]) -> Iterator[None]:
        """Around requests to it."""
        try:
            yield
        except fault:
            raise RegrowError(
                f"Prefect's server failed; {self.slot.log_path} says why. Check that the disk has room. "
                f"If its database is damaged, delete {self.home.folder}, which holds only the history of runs."
            ) from None

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """A server that dies is started again on its port, in time for its clients' retries."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(1):
                if self._was_up and not self.is_running():
                    log.warning("Prefect's server died. Starting it again.")
                    try:
                        self.start()
                    except (RegrowError, OSError) as error:
                        log.warning("%s", error)
                    done.wait(_STOP_SECONDS)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def see_out(self) -> None:
        """Wait for it to end, unless others still use it."""
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline and not _has_clients(self.slot):
            if not self.is_running() and (self._process is None or self._process.poll() is not None):
                return
            time.sleep(0.02)


@contextmanager
def using_server(port: int | None = None) -> Iterator[Server]:
    """Join the user's server, or start it. It stops when its last user leaves or is killed.

    With a `port` it has its UI and scheduler. Without, it is that of `regrow serve`, or one that only records.
    """
    home = Home()
    server = Server(Slot(home, port or home.served_port()))
    with ExitStack() as stack:
        stack.callback(server.see_out)
        stack.enter_context(locked(server.slot.clients_lock, shared=True))
        server.start()
        stack.enter_context(server.kept_alive())
        yield server


def own_environment(home: Home) -> dict[str, str]:
    """For a process of ours, which none of the user's Prefect settings or profiles may reach."""
    return {
        **{name: value for name, value in os.environ.items() if not name.upper().startswith("PREFECT_")},
        "PREFECT_HOME": str(home.folder),
        "REGROW_HOME": str(home.folder.parent),
        "DO_NOT_TRACK": "1",
    }


def _spawn(slot: Slot, port: int, password: str, *, again: bool) -> subprocess.Popen[bytes]:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise RegrowError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None
    with listener, slot.server_lock.open("w") as lock, slot.log_path.open("a" if again else "w") as output:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the child inherits it
        bound = listener.getsockname()[1]
        print(bound, file=lock, flush=True)
        inherited = (listener.fileno(), lock.fileno())
        arguments = map(str, [*inherited, slot.port or 0])
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "regrow.deployments.server.process", *arguments],
            cwd=slot.home.folder,
            env=own_environment(slot.home) | _settings(slot.home, bound, password),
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


def _has_clients(slot: Slot) -> bool:
    with slot.clients_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return not is_locked(slot.clients_lock)  # held exclusively, it is the server leaving
    return False
