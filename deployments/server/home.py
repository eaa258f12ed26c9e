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
