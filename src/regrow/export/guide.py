"""What a caller outside regrow needs beside the trees. docs/export.md describes each field."""

import json

import msgspec
from msgspec import Struct

from regrow.history.names import name_of
from regrow.score.documents import Metadata
from regrow.tables.kinds import ColumnType, Task
from regrow.tables.parse.labels import missing_labels
from regrow.tables.parse.missing import MACHINE_WORDS
from regrow.tables.schema.encoding_features import Feature
from regrow.tables.schema.level import Level
from regrow.tables.schema.linear import LinearModel
from regrow.tables.schema.schema import Label, Schema
from regrow.tables.words.letters import folded_letters

GUIDE_FORMAT = 2


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    type: ColumnType
    levels: tuple[str, ...] | None = None
    computed: str | None = None
    """How the caller gets a column that is not in the table itself."""


class Guide(Struct, frozen=True, kw_only=True):
    format: int = GUIDE_FORMAT
    version: str
    task: Task
    target: str
    labels: tuple[Label, ...]
    threshold: float | None
    transform: str | None
    level: Level | None
    missing: tuple[str, ...]
    time_zone: str
    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    linear: tuple[LinearModel, ...]
    letters: tuple[int, ...]
    """If a column is read as text: what each of the first characters of Unicode is read as."""

    def as_json(self, indent: int | None = None) -> str:
        """In ASCII, so that no reader takes a character in a name for a line break."""
        return json.dumps(msgspec.to_builtins(self), indent=indent)


def guide_for(version: str, metadata: Metadata) -> Guide:
    schema, encoder = metadata.schema, metadata.preprocessing.encoder
    types, computed = schema.all_types(), computed_columns(schema)
    levels = {name: vocabulary.levels for name, vocabulary in encoder.vocabularies.items()}
    return Guide(
        version=version,
        task=schema.target.task,
        target=schema.target.name,
        labels=schema.target.classes,
        threshold=metadata.preprocessing.threshold if schema.target.task == "binary" else None,
        transform=metadata.preprocessing.transform,
        level=metadata.preprocessing.level,
        missing=tuple(sorted(MACHINE_WORDS | missing_labels(schema.read.missing))),
        time_zone=schema.read.time_zone or "UTC",
        columns=tuple(
            Column(name, types[name], levels.get(name), computed.get(name)) for name in encoder.inputs
        ),
        features=encoder.features,
        linear=encoder.linear,
        letters=tuple(folded_letters().tolist()) if encoder.text_columns else (),
    )


def computed_columns(schema: Schema) -> dict[str, str]:
    """Each SQL feature, side column and history feature, with how it is made."""
    ways = {name: f"the SQL expression {feature.sql}" for name, feature in schema.derived.items()}
    unit = " s" if schema.dated else ""
    for side, join in schema.sides.items():
        match = f" with the same {', '.join(join.on)}" if join.on else ""
        lag = f" less {join.lag:.15g}{unit}" if join.lag else ""
        age = f", if at most {join.max_age:.15g}{unit} old" if join.max_age is not None else ""
        for name, column in schema.side_columns(side).items():
            ways[name] = (
                f"{column} in the side table {side}: its latest row{match} as of {schema.time}{lag}{age}"
            )
    for name, feature in schema.history.items():
        written = name_of(feature, schema)
        ways[name] = "a history feature" if written == name else f"the history feature {written}"
    return ways
