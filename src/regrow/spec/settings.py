"""What regrow.toml can hold. docs/spec.md describes each key."""

import hashlib
import math
import re
from typing import Annotated, Literal, get_args
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec import Meta, Struct, structs

from regrow.checks.settings import CheckSettings
from regrow.errors import SpecError
from regrow.evaluate.verdicts import GateSettings
from regrow.learn.settings import LearnSettings
from regrow.monitor.settings import MonitorSettings
from regrow.spec.serving import NotifySettings, RetentionSettings, ScheduleSettings
from regrow.tables.kinds import ColumnType, Task
from regrow.tables.options import Duration, ReadOptions
from regrow.tables.schema.schema import Label

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})", re.ASCII)
_ENGINES = {"duckdb": "duckdb", "sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}


class ClusterSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    address: str
    """The Dask scheduler's."""
    final_fit: bool = False
    """Whether the final fits run on the workers too, through lightgbm.dask."""
    wait: float = 5
    """Seconds to wait for the scheduler, and then for a first worker."""

    def __post_init__(self) -> None:
        if not (found := _ADDRESS.fullmatch(self.address)) or not 0 < int(found["port"]) < 2**16:
            # The message does not repeat the address, which might hold a password.
            raise SpecError(
                'address must look like "tcp://host:8786" or "tls://host:8786", with no user, password, path or '
                "query: regrow.toml is kept in git and in every model. TLS keys go in Dask's own configuration"
            )
        if not 0 < self.wait < math.inf:
            raise SpecError(f"wait is {self.wait!r}; give a number of seconds above 0")


class Columns(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    number: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    boolean: tuple[str, ...] = ()
    datetime: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def pairs(self) -> list[tuple[str, ColumnType]]:
        return [(name, kind) for kind in get_args(ColumnType) for name in getattr(self, kind)]


class Query(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A source of rows in a database."""

    url: str
    query: str
    password_env: str | None = None

    def __post_init__(self) -> None:
        engine_of(self.url)


def engine_of(url: str) -> str:
    """duckdb, sqlite or postgresql. No message repeats the URL, which might hold a password."""
    scheme, separator, rest = url.partition("://")
    if not separator or scheme not in _ENGINES:
        raise SpecError(
            'A database url must look like "duckdb:///file.duckdb", "sqlite:///file.db" or '
            '"postgresql://user@host:5432/name".'
        )
    engine = _ENGINES[scheme]
    if engine == "postgresql":
        user, options = rest.rpartition("@")[0], parse_qs(urlsplit(f"?{rest.partition('?')[2]}").query)
        if ":" in user or {"password", "sslpassword"} & options.keys():
            raise SpecError(
                "A database url holds a password, and regrow.toml is kept in git and in every model. Remove "
                "it, and set password_env to the name of an environment variable that holds it."
            )
    return engine


class SideTable(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    source: str
    columns: Columns
    on: tuple[str, ...] = ()
    time: str | None = None
    lag: Duration
    max_age: Duration | None = None


class EventTable(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """With no `columns`, what is not set is drafted from its first rows."""

    source: str | None = None
    on: tuple[str, ...] | None = None
    time: str | None = None
    key: tuple[str, ...] = ()
    lag: Duration | None = None
    columns: Columns | None = None

    @property
    def database(self) -> str | None:
        return self.source.removeprefix("db:") if self.source and self.source.startswith("db:") else None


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
    entities: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    label_delay: Duration | None = None
    horizon: Duration | None = None
    history: bool | None = None
    """By default, it is on if entities, events or horizon is set."""
    within: Duration | None = None
    cut_offs: Duration | None = None
    unlabelled: Literal["negative"] | None = None
    window: Duration | None = None
    holdout: Annotated[float, Meta(gt=0, le=0.5)] = 0.2
    sources: tuple[str, ...] = ()
    databases: dict[str, Query] = {}
    columns: Columns
    features: dict[str, str] = {}
    side_tables: dict[str, SideTable] = {}
    events: dict[str, EventTable] = {}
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

    def __post_init__(self) -> None:
        if self.schedule.score and not self.schedule.score_source and self.within is None:
            raise SpecError(
                'schedule: score needs the files to score. Add score_source, such as "to_score/*.csv"'
            )

    @property
    def own_databases(self) -> tuple[str, ...]:
        """Those that no event table reads."""
        return tuple(
            name for name in self.databases if all(name != each.database for each in self.events.values())
        )

    def digest(self) -> str:
        """A hash of the settings that affect a model or its verdict, except the budget and threads."""
        shaping = {name: getattr(self, name) for name in _SHAPING}
        shaping |= {
            name: value for name in _SHAPING_IF_SET if (value := getattr(self, name)) not in (None, (), {})
        }
        shaping["learn"] = structs.replace(self.learn, budget=1, threads=None)
        return digest_of(shaping)


_SHAPING = (
    *("target", "task", "classes", "positive", "metric", "key", "time", "group", "weight", "drop"),
    *("label_delay", "window", "holdout", "columns", "features", "side_tables", "read", "gate"),
)
_SHAPING_IF_SET = ("entities", "segments", "horizon", "unlabelled", "history", "within", "cut_offs", "events")
"""A spec without these keeps the hash that its stored versions have."""


def digest_of(value: object) -> str:
    # Columns that list no words keep the hash that their stored versions have.
    encoded = msgspec.json.encode(value, order="deterministic").replace(b'"words":[],', b"")
    return hashlib.sha256(encoded).hexdigest()[:16]
