"""Small JSON files beside the store, which `status` reads without opening it or taking a lock."""

from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from regrow.clock import now
from regrow.errors import RegrowError
from regrow.files import write_whole
from regrow.storage.project import Project

Record = TypeVar("Record")


class StoreSummary(Struct, frozen=True):
    rows: int = 0
    labelled: int = 0
    quarantined: int = 0
    batches: int = 0
    last_stored: datetime | None = None
    state: str = ""
    """Names the store as it was counted."""


class Alert(Struct, frozen=True):
    message: str
    since: datetime


def read_record(path: Path, kind: type[Record], default: Record) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return default
    except msgspec.DecodeError as error:
        raise RegrowError(f"{path} is damaged ({error}). Restore it from a backup.") from None


def write_record(path: Path, record: object) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(record)))


def read_store_summary(project: Project) -> StoreSummary:
    return read_record(project.store_summary_path, StoreSummary, StoreSummary())


def read_alerts(project: Project) -> dict[str, Alert]:
    """What needs the user's attention, by topic."""
    return read_record(project.alerts_path, dict[str, Alert], {})


def set_alert(project: Project, topic: str, message: str | None) -> bool:
    """Raise the topic's alert, or clear it with None. True if this raised one that was not there."""
    with project.lock("alerts"):
        alerts = read_alerts(project)
        earlier = alerts.pop(topic, None)
        if message:
            alerts[topic] = Alert(message, earlier.since if earlier else now())
        if alerts.get(topic) != earlier:
            write_record(project.alerts_path, alerts)
        return bool(message) and earlier is None
