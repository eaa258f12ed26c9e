"""The gap: how much older than a row another must be, for its label to be known when that row is scored."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Gap:
    """In the unit of the times."""

    label_delay: float = 0
    horizon: float = 0

    @property
    def length(self) -> float:
        return self.label_delay + self.horizon

    def last_known[Times: (float, np.ndarray)](self, time: Times) -> Times:
        """A label that is exactly `label_delay` old is mature, but a row of the moment of scoring is not known."""
        return time - self.length if self.label_delay else np.nextafter(time - self.horizon, -np.inf)
