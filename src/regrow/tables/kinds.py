"""The kinds of column, task and arithmetic. Free of heavy imports, so that the spec and the CLI can name them."""

from typing import Literal

ColumnType = Literal["number", "category", "boolean", "datetime", "text"]
Operator = Literal["-", "/", "+", "*"]
Task = Literal["binary", "multiclass", "regression", "ranking"]

IN_WORDS: dict[ColumnType, str] = {
    "number": "a number",
    "category": "text",
    "boolean": "yes or no",
    "datetime": "a date",
    "text": "text",
}
