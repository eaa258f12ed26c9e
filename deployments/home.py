"""The user's folder for regrow's Prefect server, which all their projects share."""

import os
import secrets
from pathlib import Path

import platformdirs

from regrow.files import replacing


class Home:
    def __init__(self) -> None:
        self.folder = (
            Path(os.environ.get("REGROW_HOME") or platformdirs.user_state_path("regrow")).resolve() / "server"
        )
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.password_path = self.folder / "password"
        self.log_path = self.folder / "server.log"
        self.start_lock = self.folder / "start.lock"
        self.server_lock = self.folder / "server.lock"
        """Held by the running server, and holds its port."""
        self.clients_lock = self.folder / "clients.lock"
        """Shared by the processes that need the server, which stops once it can have this to itself."""

    def password(self) -> str:
        """As Prefect takes it: user:password. Made on first use, by a caller that holds the start lock."""
        if not self.password_path.exists():
            with replacing(self.password_path) as aside:
                aside.touch(mode=0o600)
                aside.write_text(f"regrow:{secrets.token_urlsafe(24)}")
        return self.password_path.read_text().strip()
