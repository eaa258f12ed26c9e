"""Describing a LightGBM model from elsewhere in regrow's terms, so that it scores a project's rows."""

import json
import re

from msgspec import structs

from regrow.errors import DataError, did_you_mean
from regrow.score.documents import Card
from regrow.score.scorer import Recipe
from regrow.score.text import ModelText, parse_model
from regrow.tables.encoding import Encoder, Vocabulary
from regrow.tables.encoding_features import Plain
from regrow.tables.kinds import ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parsing import parse_value
from regrow.tables.schema import Schema

_OBJECTIVES = {
    "binary": {"binary", "cross_entropy"},
    "multiclass": {"multiclass", "multiclassova"},
    "ranking": {"lambdarank", "rank_xendcg"},
}


def card_for(model_text: str, schema: Schema) -> Card:
    """Columns match by the names in the model; pandas categories keep the codes that it learned."""
    model = parse_model(model_text)
    _require_same_task(model, schema)
    columns = _columns(model.header["feature_names"].split(" "), schema)
    types = schema.all_types()
    levels = _pandas_categories(model_text)
    coded = _coded_columns(model, columns, types, len(levels))
    vocabularies = {
        name: Vocabulary(tuple(str(parse_value(level, "category", ReadOptions())) for level in known))
        for name, known in zip(coded, levels, strict=True)
    }
    features = tuple(
        Plain(name, "category", len(vocabularies[name].levels)) if name in coded else Plain(name, "number")
        for name in columns
    )
    retyped: dict[str, ColumnType] = {
        name: "category" if name in coded else "boolean" if types[name] == "boolean" else "number"
        for name in columns
        if name in schema.types
    }
    return Card(
        structs.replace(schema, types=schema.types | retyped), Recipe(Encoder(features, vocabularies))
    )


def _require_same_task(model: ModelText, schema: Schema) -> None:
    objective, target = model.header.get("objective", "custom").split(" ")[0], schema.target
    task = next((task for task, known in _OBJECTIVES.items() if objective in known), "regression")
    if task != target.task and not (target.task == "ranking" and model.outputs == 1):
        raise DataError(
            f"The model's objective is {objective}, but this project's task is {target.task}. "
            "Adopt a model of the same task, or change task in regrow.toml."
        )
    if task == "multiclass" and model.outputs != len(target.classes):
        raise DataError(
            f"The model has {model.outputs} classes, but regrow.toml lists {len(target.classes)}. "
            "List the model's classes there, in the order of its outputs."
        )


def _columns(names: list[str], schema: Schema) -> list[str]:
    types = schema.all_types()
    found = match_columns(names, types)  # LightGBM writes a space as _, which matches it
    columns = []
    for name in names:
        column = found.get(name)
        if column is None and re.fullmatch(r"Column_\d+", name):
            raise DataError(
                "The model has no column names, as it was trained on an array. Write the columns' names, in "
                "order, on the feature_names line of the file."
            )
        if column is None:
            raise DataError(
                f"The model reads {name!r}, which is not a column.{did_you_mean(name, types)} If it is "
                "computed from columns, define it under [features] in regrow.toml."
            )
        if column not in schema.features or types[column] == "datetime":
            raise DataError(
                f"The model reads {column!r}, which here is dropped, text, a date, or the key, group or target. "
                "Make it a number or category feature in regrow.toml; if it leaks, just train a first model."
            )
        columns.append(column)
    return columns


def _pandas_categories(model_text: str) -> list[list[object]]:
    """The levels of each category column of the frame it was trained on, in the columns' order."""
    _, found, line = model_text.rpartition("\npandas_categorical:")
    return (json.loads(line.partition("\n")[0]) if found else None) or []


def _coded_columns(
    model: ModelText, columns: list[str], types: dict[str, ColumnType], count: int
) -> list[str]:
    """Which columns those were. The file does not say, but its splits and the spec's types mostly do."""
    infos = model.header["feature_infos"].split(" ")
    split = [name for name, info in zip(columns, infos, strict=True) if info[0] != "[" and info != "none"]
    typed = [name for name in columns if types[name] == "category"]
    for candidate in ([], split, [name for name in columns if name in {*split, *typed}], typed):
        if len(candidate) == count:
            return candidate
    raise DataError(
        f"The model was trained with {count} pandas category columns, and it is not clear which. "
        "List exactly those under category in [columns]."
    )
