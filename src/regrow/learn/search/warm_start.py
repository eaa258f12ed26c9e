"""What the last run found, for a retrain to start from. All of it is scored again before it can win."""

from collections.abc import Sequence
from dataclasses import dataclass

from regrow.learn.lgbm.matrix import Features, narrowed
from regrow.score.documents import Trial
from regrow.tables.schema.encoding_features import Combination, Feature, unfitted

_STRIDE = 2


@dataclass(frozen=True)
class WarmStart:
    trials: Sequence[Trial] = ()
    features: Sequence[Feature] = ()
    runs: int = 0
    """How many runs came before."""

    def in_turn[T](self, options: Sequence[T]) -> list[T]:
        """A short run gets to only the first few, so each run begins further on."""
        first = _STRIDE * self.runs % len(options)
        return [*options[first:], *options[:first]]

    def features_from(self, first: Features, outputs: int) -> Features:
        """Adds the generated features that still apply."""
        parts = {part for feature in first for part in feature.parts}
        # With several outputs, each statistic of the target is of one class.
        labels = range(outputs) if outputs > 1 else [None]
        generated = [
            feature
            for feature in narrowed(map(unfitted, self.features), parts.__contains__)
            if isinstance(feature, Combination)
            or getattr(feature, "statistic", "") in ("frequency", "count")
            or getattr(feature, "label", -1) in labels
        ]
        return tuple(dict.fromkeys([*first, *generated]))
