"""What the last run found, for a retrain to start from. All of it must be scored again to win."""

from collections.abc import Sequence
from dataclasses import dataclass

from regrow.learn.features.encoding import Plan
from regrow.score.training_summary import Trial
from regrow.tables.schema.encoding_features import Feature, Plain, TargetEncoding


@dataclass(frozen=True)
class WarmStart:
    trials: Sequence[Trial] = ()
    features: Plan = ()

    def plan_from(self, plain: Plan, outputs: int) -> Plan:
        """Today's plain features with the learned ones that they still allow, less those that these replaced."""
        learned = [
            _unfitted(one)
            for one in self.features
            if not isinstance(one, Plain) and set(one.parts) <= set(plain)
        ]
        # A mean of the target is one of a class where there are several outputs.
        learned = [
            one
            for one in learned
            if not isinstance(one, TargetEncoding)
            or one.statistic == "frequency"
            or (one.label in range(outputs) if outputs > 1 else one.label is None)
        ]
        replaced = {
            part
            for one in learned
            if isinstance(one, TargetEncoding)
            for part in one.parts
            if part.reading == "category"
        }
        return (*(one for one in plain if one in self.features or one not in replaced), *learned)


def _unfitted(feature: Feature) -> Feature:
    return (
        TargetEncoding(feature.parts, feature.statistic, feature.label)
        if isinstance(feature, TargetEncoding)
        else feature
    )


NOTHING_EARLIER = WarmStart()
