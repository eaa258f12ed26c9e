"""[monitor] in regrow.toml."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from regrow.tables.options import seconds


class MonitorSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    retrain_on_drift: bool = False
    drift: Annotated[float, Meta(gt=0, le=1)] = 0.1
    """The smallest distance that counts as drift. A distance is the share of rows that moved."""
    ignore: tuple[str, ...] = ()
    """Features whose drift is expected."""
    tolerance: Annotated[float, Meta(ge=0)] = 0.1
    """How much higher the live loss may be than the holdout's loss, as a share of it."""
    max_data_age: str | None = None
    max_model_age: str | None = None

    def __post_init__(self) -> None:
        self.age_limit("max_data_age")
        self.age_limit("max_model_age")

    def age_limit(self, setting: str) -> float | None:
        """In seconds; None if it is not set."""
        written = getattr(self, setting)
        if written is None:
            return None
        return math.inf if written == "never" else seconds(written, setting)
