"""Small JSON files beside the store, which `status` reads without opening it or taking a lock."""

import os
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from regrow.clock import now
from regrow.errors import DISK_FULL, RegrowError
from regrow.storage.project import Project
from regrow.system.files import write_whole

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError)
RESTORE_STORE = (
    "Restore it from a backup. If there is none, move the folder .regrow aside and train on all your files "
    "again; until you move it, the champion still scores."
)
_RESERVE, _RESERVE_BYTES = "reserve", 256 << 10


class StoreSummary(Struct, frozen=True):
    rows: int = 0
    labelled: int = 0
    quarantined: int = 0
    batches: int = 0
    last_stored: datetime | None = None
    state: str = ""
    """A hash of the store's state when it was counted."""
    last_batch: int = 0


class Alert(Struct, frozen=True):
    message: str
    since: datetime


def read_derived[Record](path: Path, kind: type[Record]) -> Record | None:
    """Read a file that can be made again. None if it is missing or damaged."""
    with suppress(FileNotFoundError, *UNDECODABLE):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    return None


def write_record(path: Path, record: object) -> None:
    """On a full disk, this makes room: it deletes the reserve, and then reports, which can be made again."""
    content = msgspec.json.format(msgspec.json.encode(record))
    with ExitStack() as afterwards:
        for spare in chain(path.parent.glob(_RESERVE), path.parent.glob("reports/v*.html")):
            try:
                return write_whole(path, content)
            except OSError as error:
                if error.errno not in DISK_FULL:
                    raise
            spare.unlink(missing_ok=True)
            afterwards.callback(keep_reserve, path)
        return write_whole(path, content)


def keep_reserve(path: Path) -> None:
    """Hold enough disk space to write this record once more, or as much as is left."""
    with suppress(OSError), path.with_name(_RESERVE).open("ab", buffering=0) as reserve:
        lacking = _RESERVE_BYTES + path.stat().st_size - reserve.tell()
        reserve.write(os.urandom(max(lacking, 0)))  # zeros may take no room


def read_store_summary(project: Project) -> StoreSummary:
    """The counts as they were last saved. If the file is lost, `state` is empty."""
    return read_derived(project.store_summary_path, StoreSummary) or StoreSummary()


def require_store_unless_new(project: Project) -> None:
    """If an empty store replaced a lost one, a model trained on a few rows could replace the champion."""
    path = project.store_path
    traces = chain(project.state.glob(f"{path.stem}.*"), project.versions.glob("v*"))
    if any(traces) and not path.exists():
        raise RegrowError(f"The store {path} is missing, but this project has had rows. {RESTORE_STORE}")


def read_alerts(project: Project) -> dict[str, Alert]:
    """What needs the user's attention, by topic. A lost alert returns when a run finds its cause again."""
    return read_derived(project.alerts_path, dict[str, Alert]) or {}


def set_alert(project: Project, topic: str, message: str | None) -> bool:
    """Raise the topic's alert, or clear it with None. True if the alert is new."""
    with project.lock("alerts"):
        alerts = read_alerts(project)
        earlier = alerts.pop(topic, None)
        if message:
            alerts[topic] = Alert(message, earlier.since if earlier else now())
        if alerts.get(topic) != earlier:
            write_record(project.alerts_path, alerts)
        return bool(message) and earlier is None
