"""The process that runs Prefect's server, for as long as some regrow process needs it."""

import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

from regrow.deployments.server.connection import Home, Server
from regrow.storage.locks import locked
from regrow.system.files import remove

_SHUTDOWN_SECONDS = 10


def main(listener: socket.socket, server_lock: int, server: Server) -> None:
    web_servers = list[Any]()

    def exit_now() -> None:
        """Free the port and the lock first, so that whoever waits for this process can start another."""
        listener.close()
        fcntl.flock(server_lock, fcntl.LOCK_UN)
        os._exit(0)

    def stop_when_unused() -> None:
        with locked(server.clients_lock):  # held to the end, so a new client waits and starts another server
            if web_servers:
                web_servers[0].should_exit = True
                time.sleep(_SHUTDOWN_SECONDS)
            exit_now()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    with ExitStack() as starting:
        starting.enter_context(_migrating(server.home))
        from regrow.deployments.server.app import WebServer

        web_servers.append(WebServer(full=server.ui_port is not None, on_started=starting.close))
        web_servers[0].run([listener])
        exit_now()


@contextmanager
def _migrating(home: Home) -> Iterator[None]:
    """Let only the first start of each Prefect version migrate the database. Later starts skip the check."""
    migrated = home.folder / f"migrated-{version('prefect')}"
    with locked(home.migration_lock):
        if not migrated.exists():
            if not any(home.folder.glob("migrated-*")):  # a first start may have been killed halfway
                for part in home.folder.glob("prefect.db*"):
                    remove(part)
            yield
            migrated.touch()
            return
    if (home.folder / "prefect.db").exists():
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    yield


if __name__ == "__main__":
    listener, server_lock, ui_port = map(int, sys.argv[1:])
    main(socket.socket(fileno=listener), server_lock, Server(Home(), ui_port or None))
