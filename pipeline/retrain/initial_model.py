"""Whether a retrain can add trees to the champion."""

from regrow.datasets.dataset import Dataset
from regrow.learn.final.initial_model import InitialModel
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.holdout import HoldoutPlan
from regrow.score.model import Model
from regrow.storage.project import Project


def champion_as_base(
    project: Project, contest: HoldoutPlan, learning: Dataset, settings: LearnSettings
) -> tuple[InitialModel | None, str]:
    """The base, if there is one, and a sentence for the run's notes."""
    champion = contest.champion
    if champion is None or contest.fair is None:
        return (
            None,
            "Training started over, since the spec or the stored rows no longer continue the champion's.",
        )
    metadata = champion.bundle.metadata
    then, now = metadata.schema.all_types(), project.schema.all_types()
    base = InitialModel(Model.from_bundle(champion.bundle).scorer, champion.seen_ids)
    retyped = any(then[name] != now[name] for name in metadata.preprocessing.encoder.inputs)
    why_not = "a column's type has changed" if retyped else base.obstacle(learning, settings, project.metric)
    if why_not:
        return None, f"Training started over instead of continuing {champion.name}: {why_not}."
    return base, f"Trees were added to {champion.name}, learned from the rows that are new to it."
