"""The tables of regrow.toml that `regrow serve` acts on."""

from msgspec import Struct


class ScheduleSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    retrain: str | None = None


class NotifySettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    webhook_env: str | None = None


class RetentionSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    versions: int = 30
