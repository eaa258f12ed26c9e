"""What regrow.toml can hold. docs/spec.md describes each key."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from regrow.checks.settings import CheckSettings
from regrow.cluster.settings import ClusterSettings
from regrow.evaluate.verdicts import GateSettings
from regrow.learn.settings import LearnSettings
from regrow.monitor.settings import MonitorSettings
from regrow.spec.serving import NotifySettings, RetentionSettings, ScheduleSettings
from regrow.spec.urls import engine_of
from regrow.tables.durations import Duration
from regrow.tables.kinds import ColumnType, Task
from regrow.tables.options import ReadOptions
from regrow.tables.schema.schema import Label


class Columns(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    number: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    boolean: tuple[str, ...] = ()
    datetime: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def pairs(self) -> list[tuple[str, ColumnType]]:
        kinds: tuple[ColumnType, ...] = ("number", "category", "boolean", "datetime", "text")
        return [(name, kind) for kind in kinds for name in getattr(self, kind)]


class Query(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A source of rows in a database."""

    url: str
    query: str
    password_env: str | None = None

    def __post_init__(self) -> None:
        engine_of(self.url)


class SideTable(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    source: str
    columns: Columns
    on: tuple[str, ...] = ()
    time: str | None = None
    lag: Duration
    max_age: Duration | None = None


class CompileSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    seconds: Annotated[float, Meta(ge=0)] = 30


class Spec(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    target: str
    task: Task
    classes: tuple[Label, ...] = ()
    positive: Label | None = None
    metric: str | None = None
    key: tuple[str, ...] = ()
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    drop: tuple[str, ...] = ()
    label_delay: Duration | None = None
    window: Duration | None = None
    holdout: Annotated[float, Meta(gt=0, le=0.5)] = 0.2
    sources: tuple[str, ...] = ()
    databases: dict[str, Query] = {}
    columns: Columns
    features: dict[str, str] = {}
    side_tables: dict[str, SideTable] = {}
    read: ReadOptions = ReadOptions()
    checks: CheckSettings = CheckSettings()
    learn: LearnSettings = LearnSettings()
    cluster: ClusterSettings | None = None
    gate: GateSettings = GateSettings()
    compile: CompileSettings = CompileSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    monitor: MonitorSettings = MonitorSettings()
    notify: NotifySettings = NotifySettings()
    retention: RetentionSettings = RetentionSettings()

    def digest(self) -> str:
        """A hash of the settings that shape a model or its verdict, the budget and threads aside."""
        shaping = {name: getattr(self, name) for name in _SHAPING}
        shaping["learn"] = structs.replace(self.learn, budget=1, threads=None)
        return digest_of(shaping)


_SHAPING = (
    *("target", "task", "classes", "positive", "metric", "key", "time", "group", "weight", "drop"),
    *("label_delay", "window", "holdout", "columns", "features", "side_tables", "read", "gate"),
)


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]
