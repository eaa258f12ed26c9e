"""What validating a batch found. Free of heavy imports, so that it can be stored and shown."""

from typing import Literal

from msgspec import Struct


class CheckResult(Struct, frozen=True):
    expectation: str
    column: str
    status: Literal["passed", "warned", "quarantined", "failed"]
    detail: str = ""


class Validation(Struct, frozen=True):
    checks: int
    """How many expectations applied to the batch."""
    failures: tuple[str, ...] = ()
    """Messages. If there are any, the batch fails."""
    warnings: tuple[str, ...] = ()
    bad_rows: dict[int, str] = {}
    """Why each row goes to quarantine, by index. For a batch that failed it may be incomplete."""
    results: tuple[CheckResult, ...] = ()
