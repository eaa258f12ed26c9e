"""[checks] in regrow.toml, and what validating a batch finds. Free of heavy imports."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class CheckSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    max_bad_share: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """If a larger share of its rows is bad, the whole batch fails."""
    few_bad_rows: Annotated[int, Meta(ge=0)] = 3
    """This many bad rows never fail a batch, as long as they are not most of it."""
    min_batch_share: Annotated[float, Meta(ge=0, le=1)] | None = None
    """If recent batches had similar sizes, a batch with less than this share of that size fails."""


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
