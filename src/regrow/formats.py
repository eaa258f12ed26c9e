"""Format versions of what regrow stores. docs/formats.md describes each."""

from pathlib import Path

import msgspec

from regrow.errors import RegrowError

STORE_FORMAT = 2
REGISTRY_FORMAT = 1
BUNDLE_FORMAT = 2


class _Versioned(msgspec.Struct):
    format: int


def require_format(found: int, supported: int, path: Path) -> None:
    if found > supported:
        raise RegrowError(
            f"{path} was written by a newer regrow (format {found}; this one reads up to {supported}). "
            "Upgrade regrow to open it."
        )


def require_json_format(content: bytes, supported: int, path: Path) -> None:
    """Read only the format number, since the other fields of a newer one may be anything."""
    require_format(msgspec.json.decode(content, type=_Versioned).format, supported, path)
