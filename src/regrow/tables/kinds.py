"""The kinds of column, task and arithmetic. Free of heavy imports, so that the spec and the CLI can name them."""

from collections.abc import Mapping
from typing import Literal

ColumnType = Literal["number", "category", "boolean", "datetime", "words", "text"]
Operator = Literal["-", "/", "+", "*"]
Task = Literal["binary", "multiclass", "regression", "ranking"]

IN_WORDS: dict[ColumnType, str] = {
    "number": "a number",
    "category": "text",
    "boolean": "yes or no",
    "datetime": "a date",
    "words": "text",
    "text": "text",
}
STRING_TYPES = ("category", "words", "text")


def words_among(types: Mapping[str, ColumnType]) -> tuple[str, ...]:
    return tuple(name for name, kind in types.items() if kind == "words")
