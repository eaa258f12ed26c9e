"""The process that runs Prefect's server, for as long as some regrow process needs it."""

import fcntl
import os
import socket
import sys
import threading
import time
from importlib.metadata import version
from typing import Any

from regrow.deployments.home import Home
from regrow.files import remove

_SHUTDOWN_SECONDS = 10


def main(listener: int, server_lock: int, mode: str) -> None:
    home, servers = Home(), list[Any]()
    threading.Thread(target=_stop_when_unused, args=(home, servers, server_lock), daemon=True).start()

    migrated = home.folder / f"migrated-{version('prefect')}"
    if migrated.exists():
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    elif not any(home.folder.glob("migrated-*")):
        for part in home.folder.glob("prefect.db*"):  # a first start was killed halfway through creating it
            remove(part)

    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                migrated.touch()

    app = create_app(ephemeral=mode != "full", final=True)
    servers.append(Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)))
    servers[0].run([socket.socket(fileno=listener)])
    _exit(server_lock)


def _stop_when_unused(home: Home, servers: list[Any], server_lock: int) -> None:
    with home.clients_lock.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # held to the end, so that a newcomer waits and starts another
        if servers:
            servers[0].should_exit = True
            time.sleep(_SHUTDOWN_SECONDS)
        _exit(server_lock)


def _exit(server_lock: int) -> None:
    fcntl.flock(server_lock, fcntl.LOCK_UN)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
