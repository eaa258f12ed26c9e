"""What the last run found, for a retrain to start from. All of it is scored again before it can win."""

from collections.abc import Sequence
from dataclasses import dataclass

from regrow.score.documents import Trial
from regrow.tables.schema.encoding_features import Feature, Plain, TargetEncoding


@dataclass(frozen=True)
class WarmStart:
    trials: Sequence[Trial] = ()
    features: Sequence[Feature] = ()

    def features_from(self, plain: Sequence[Feature], outputs: int) -> tuple[Feature, ...]:
        """Adds the generated features that still apply, and drops the categories that they had replaced."""
        generated, encoded = list[Feature](), set[Feature]()
        # With several outputs, each encoding is of one class.
        labels = range(outputs) if outputs > 1 else [None]
        for feature in self.features:
            if isinstance(feature, Plain) or not set(feature.parts) <= set(plain):
                continue
            if not isinstance(feature, TargetEncoding):
                generated.append(feature)
            elif feature.statistic == "frequency" or feature.label in labels:
                generated.append(TargetEncoding(feature.parts, feature.statistic, feature.label))
                encoded.update(part for part in feature.parts if part.reading == "category")
        kept = [feature for feature in plain if feature in self.features or feature not in encoded]
        return (*kept, *generated)
