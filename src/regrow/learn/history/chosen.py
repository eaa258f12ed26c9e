"""What the search for history features hands to the rest of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from regrow.tables.schema.history_features import HistoryFeature
from regrow.tables.schema.level import Level


@dataclass(frozen=True)
class Chosen:
    features: Mapping[str, HistoryFeature] = field(default_factory=dict)
    level: Level | None = None
    unused: Mapping[str, str] = field(default_factory=dict)
    """Columns that the model is not to learn from, each with the reason."""
    proposed: int = 0
    gain: float = 0
    """The share by which the small models' loss fell."""
    seconds: float = 0
