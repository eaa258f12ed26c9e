"""The stage that chooses history features, and adds them to the rows."""

import json
import logging
from dataclasses import replace

from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.figures import count
from regrow.history.staleness import measure_paces
from regrow.learn.history.chosen import Chosen
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.results import Split
from regrow.storage.project import Project
from regrow.tables.schema.schema import Schema

log = logging.getLogger(__name__)


def add_history(project: Project, settings: LearnSettings, split: Split) -> Split:
    """Only the training rows have a say. The champion's features are added too, for a fall back on its recipe."""
    from regrow.learn.history.search import choose_history  # it loads LightGBM, which `serve` does without

    champion, dataset = split.plan.champion, split.snapshot.dataset
    chosen = earlier = (
        Chosen(champion.history, champion.bundle.metadata.preprocessing.level) if champion else Chosen()
    )
    if project.schema.learns_history and not (settings.continue_training and champion):
        log.info("Looking for history features")
        chosen = choose_history(split.training, settings, project.metric, earlier)
    elif not settings.continue_training or earlier.level:
        chosen = Chosen()
    features = {**earlier.features, **chosen.features}
    spare = dict.fromkeys(
        earlier.features.keys() - chosen.features.keys(), "of more use to the last champion"
    )
    dataset = (champion.dataset if champion else dataset).with_history(features)
    return structs.replace(
        split,
        snapshot=replace(split.snapshot, dataset=dataset),
        training=dataset.take(split.plan.training),
        holdout=dataset.take(split.plan.holdout),
        history=replace(chosen, features=features, unused={**spare, **chosen.unused}),
        notes=(*split.notes, *[_summary(chosen)] * bool(chosen.proposed)),
    )


def schema_with_history(project: Project, split: Split, inputs: tuple[str, ...]) -> Schema:
    """The schema of a model that reads these columns."""
    used = {name: each for name, each in split.history.features.items() if name in inputs}
    return project.schema.with_history(used)


def with_paces(schema: Schema, dataset: Dataset, inputs: tuple[str, ...]) -> Schema:
    """With how fresh the history was for these rows, so that scoring can tell when it is stale."""
    if dataset.history is None or dataset.times is None:
        return schema
    paces = measure_paces(
        schema, dataset.history.history.sources, schema.history_for(inputs).values(), dataset.times
    )
    return structs.replace(schema, paces=paces)


def advice(project: Project, dataset: Dataset) -> tuple[str, ...]:
    """What the spec lacks for history features."""
    schema = project.schema
    if not schema.time or project.spec.history is False:
        return ()
    if schema.learns_history:
        note = (
            "Earlier labels are not used as features. Set label_delay or horizon, to say when they are known."
        )
        return () if schema.has_gap else (note,)
    named = "" if dataset.entities is None else json.dumps(schema.entity_columns, ensure_ascii=False)
    setting = f"entities = {named}" if named else "history = true, or entities to what comes back,"
    gap = "" if schema.has_gap else " Earlier labels also need label_delay or horizon."
    return (f"History features are off. To try them, set {setting} in regrow.toml.{gap}",)


def _summary(chosen: Chosen) -> str:
    tried = count(chosen.proposed, "history feature")
    if not chosen.features:
        return f"None of {tried} clearly helped on later rows, so the model reads no history."
    level = chosen.level
    relative = f" The target is learned as its {level.in_words}." if level else ""
    return f"{len(chosen.features)} of {tried} were kept; they cut the validation loss by {chosen.gain:.0%}.{relative}"
