"""The kinds of column and of task. Free of heavy imports, so that the spec and the CLI can name them."""

from typing import Literal

ColumnType = Literal["number", "category", "boolean", "datetime", "text"]
Task = Literal["binary", "multiclass", "regression", "ranking"]
