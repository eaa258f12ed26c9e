"""[checks] in regrow.toml. Free of heavy imports."""

from typing import Annotated

from msgspec import Meta, Struct


class CheckSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    max_bad_share: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """A batch with a larger share of bad rows fails whole."""
    few_bad_rows: Annotated[int, Meta(ge=0)] = 3
    """This many bad rows never fail a batch, as long as they are not most of it."""
    min_batch_share: Annotated[float, Meta(ge=0, le=1)] | None = None
    """Where recent batches were all of about one size, a batch under this share of it fails, however sound."""
