"""[monitor] in regrow.toml."""

from msgspec import Struct


class MonitorSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    retrain_on_drift: bool = False
