"""Starting or joining regrow's Prefect server. This imports no Prefect, so both can load at once."""

import fcntl
import http.client
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from regrow.deployments.home import Home
from regrow.errors import RegrowError
from regrow.storage.locks import is_locked, locked

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
_START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    home: Home
    port: int
    password: str

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def client_settings(self) -> dict[str, str]:
        return {"PREFECT_API_URL": f"{self.url}/api", "PREFECT_API_AUTH_STRING": self.password}

    def wait_until_up(self) -> None:
        """The port listens from the start, so one request waits just as long as it must."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=_START_SECONDS)
        try:
            connection.request("GET", "/api/health")
            connection.getresponse().read()
        except OSError:
            raise RegrowError(
                f"Prefect's server did not start; {self.home.log_path} says why. Check that the disk has room. "
                f"If its database is damaged, delete {self.home.folder}, which holds only the history of runs."
            ) from None
        finally:
            connection.close()


@contextmanager
def using_server(port: int | None = None) -> Iterator[Server]:
    """Join the user's server, or start it. It stops when its last user leaves or is killed.

    With a `port` it has its UI and scheduler. Without, any server will do, and a new one only records runs.
    """
    home, process = Home(), None
    # The password must not travel through a proxy.
    os.environ["no_proxy"] = ",".join(dict.fromkeys([*filter(None, _no_proxy().split(",")), HOST]))
    try:
        with ExitStack() as membership:
            while True:
                with locked(home.start_lock):
                    membership.enter_context(locked(home.clients_lock, shared=True))
                    password = home.password()
                    if not is_locked(home.server_lock):
                        process = _start(home, port, password)
                    running = int(home.server_lock.read_text())
                if port in (None, running):
                    break
                membership.close()
                log.info("Waiting for the regrow server on port %d to end", running)
                with locked(home.server_lock, shared=True):
                    pass
            yield Server(home, running, password)
    finally:
        if process:
            _see_out(home, process)


def _no_proxy() -> str:
    return os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")


def _start(home: Home, port: int | None, password: str) -> subprocess.Popen[bytes]:
    try:
        listener = socket.create_server((HOST, port or 0))
    except OSError as error:
        raise RegrowError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None
    with listener, home.server_lock.open("w") as lock, home.log_path.open("w") as output:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the child inherits it
        bound = listener.getsockname()[1]
        print(bound, file=lock, flush=True)
        inherited = (listener.fileno(), lock.fileno())
        return subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "regrow.deployments.server_process",
                *map(str, inherited),
                "full" if port else "light",
            ],
            cwd=home.folder,
            env=_environment(home, bound, password),
            pass_fds=inherited,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C is for the run, which needs the server to record it
        )


def _environment(home: Home, port: int, password: str) -> dict[str, str]:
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
    }
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")},
        **{f"PREFECT_SERVER_{name}": str(value) for name, value in settings.items()},
        "PREFECT_HOME": str(home.folder),
        "REGROW_HOME": str(home.folder.parent),
        "DO_NOT_TRACK": "1",
    }


def _see_out(home: Home, process: subprocess.Popen[bytes]) -> None:
    """Wait for the server that this process started to end, unless others still use it."""
    with home.clients_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not is_locked(home.clients_lock):  # shared, so it is a client and not the server leaving
                return
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=15)
