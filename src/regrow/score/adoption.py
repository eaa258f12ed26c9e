"""Describing a LightGBM model from elsewhere in regrow's terms, so that it scores a project's rows."""

import re
from collections import Counter

import pyarrow as pa
from msgspec import structs

from regrow.errors import DataError, did_you_mean
from regrow.score.documents import Metadata
from regrow.score.pandas_categories import Column, Levels, level_lists, owners
from regrow.score.scorer import Preprocessing
from regrow.score.text import ModelText, parse_model
from regrow.tables.kinds import ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_value
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import Plain
from regrow.tables.schema.schema import Schema

_OBJECTIVES = {
    "binary": {"binary", "cross_entropy"},
    "multiclass": {"multiclass", "multiclassova"},
    "ranking": {"lambdarank", "rank_xendcg"},
}


def metadata_for(model_text: str, schema: Schema, stored: pa.Table) -> Metadata:
    """Columns match by the names in the model; pandas categories keep the codes that they had in training.

    `stored` holds the features of some stored rows.
    """
    model = parse_model(model_text)
    _require_same_task(model, schema)
    columns = _columns(model.header["feature_names"].split(" "), schema)
    types = schema.all_types()
    read, vocabularies = schema.read, {}
    for name, levels in _categories(model, level_lists(model_text), stored.select(columns), schema).items():
        if not _vocabulary(name, levels, read):
            read = structs.replace(read, as_written=(*read.as_written, name))
        if not (vocabulary := _vocabulary(name, levels, read)):
            raise DataError(
                f"The model has a category of {name!r} that is blank, listed under missing in [read], or another "
                "with spaces around it. regrow cannot score it as LightGBM does, so train a first model instead."
            )
        vocabularies[name] = vocabulary
    features = tuple(
        Plain(name, "category", len(vocabularies[name].levels))
        if name in vocabularies
        else Plain(name, "number")
        for name in columns
    )
    retyped: dict[str, ColumnType] = {
        name: "category" if name in vocabularies else "boolean" if types[name] == "boolean" else "number"
        for name in columns
        if name in schema.types
    }
    return Metadata(
        structs.replace(schema, types=schema.types | retyped, read=read),
        Preprocessing(Encoder(features, vocabularies)),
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
    found = match_columns(names, types)
    columns = []
    for name in names:
        alike = [feature for feature in schema.features if feature.replace(" ", "_") == name]
        column = alike[0] if alike else found.get(name)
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
        if len(alike) > 1:
            raise DataError(
                f"The model reads {name!r}, which LightGBM writes for both {alike[0]!r} and {alike[1]!r}. "
                "Drop the one that it was not trained on in regrow.toml."
            )
        columns.append(column)
    return columns


def _categories(model: ModelText, lists: list[Levels], stored: pa.Table, schema: Schema) -> dict[str, Levels]:
    """The levels of each column that the model reads as codes. `stored` has its columns, in its order."""
    if not lists:
        return {}
    types = schema.all_types()
    columns = [
        Column(name, info, types[name], Counter(stored[name].drop_null().to_pylist()))
        for name, info in zip(stored.column_names, model.header["feature_infos"].split(" "), strict=True)
    ]
    categories = {}
    for column, levels in zip(owners(lists, columns), lists, strict=True):
        if column.kind != "boolean":
            categories[column.name] = levels
        elif column.recodes(levels):  # The store keeps 0 and 1, which would match no level.
            raise DataError(
                f"The model reads {column.name!r} as a category of {levels!r:.60}. List it under category in [columns]."
            )
    return categories


def _vocabulary(column: str, levels: Levels, options: ReadOptions) -> Vocabulary | None:
    """None if a level would be read as missing, or as another."""
    labels = [parse_value(level, "category", options, column) for level in levels]
    return None if None in labels or len(set(labels)) < len(labels) else Vocabulary(tuple(map(str, labels)))
