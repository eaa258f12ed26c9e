"""A real PostgreSQL server on loopback, with a password."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "s3cret p@ss/word"


def programs():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).parent


class Postgres:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://ann@127.0.0.1:{self.port}/postgres"

    def run(self, program, *arguments):
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self.run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        self.run("pg_ctl", "-w", "-m", "fast", "stop")


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as name:
        server = Postgres(Path(name))
        (server.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            shutil.chown(name, "nobody")
        server.run("initdb", "-U", "ann", "-A", "scram-sha-256", "-E", "UTF8", "-N", "--pwfile=password")
        server.start()
        try:
            yield server
        finally:
            server.stop()
