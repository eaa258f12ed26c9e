"""The user's folder for regrow's Prefect server, which all their projects share."""

import os
import secrets
from pathlib import Path

import platformdirs

from regrow.storage.locks import is_locked
from regrow.system.files import replacing


class Home:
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
        """Held by `regrow serve`, and holds its port."""

    def password(self) -> str:
        """As Prefect takes it: user:password. Made on first use, by a caller that holds the start lock."""
        if not self.password_path.exists():
            with replacing(self.password_path) as aside:
                aside.touch(mode=0o600)
                aside.write_text(f"regrow:{secrets.token_urlsafe(24)}")
        return self.password_path.read_text().strip()

    def served_port(self) -> int | None:
        """The port of the `regrow serve` that is running, if one is."""
        return (int(self.serve_lock.read_text() or 0) or None) if is_locked(self.serve_lock) else None


class Slot:
    """The files of one server: the one with the UI on `port`, or with None the one that only records runs.

    All share one database, so `regrow serve` and ad-hoc runs never wait for each other's server to end.
    """

    def __init__(self, home: Home, port: int | None) -> None:
        self.home, self.port = home, port
        name = f"server-{port}" if port else "server"
        self.log_path = home.folder / f"{name}.log"
        self.server_lock = home.folder / f"{name}.lock"
        """Held by the running server, and holds its port."""
        self.clients_lock = home.folder / f"{name}.clients.lock"
        """Shared by the processes that need the server, which stops once it can have this to itself."""
