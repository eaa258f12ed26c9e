"""A target that is a SQL aggregate of an entity's events, such as count(*) = 0."""

import json
from collections.abc import Mapping
from typing import Any

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError
from regrow.tables.kinds import ColumnType
from regrow.tables.parse.columns import ARROW_TYPES
from regrow.tables.schema.expressions import forbidden_part, kind_of, syntax_tree, walk
from regrow.tables.schema.schema import Expression

_EXAMPLES = 'such as "count(*) = 0" or "sum(amount)"'


def compile_aggregate(text: str, types: Mapping[str, ColumnType]) -> Expression:
    """Its SQL reads the columns under their `sql_names`. A sum of no events is 0, and a test of none is false."""
    what, names = f"The target {text!r}", sql.sql_names(types)
    with sql.confine(sql.connect()) as connection:
        for node in walk(syntax_tree(connection, text, what)):
            if forbidden := forbidden_part(node, types):
                raise SpecError(
                    f"{what} uses {forbidden}. Give an aggregate of one entity's events, {_EXAMPLES}."
                )
        text = _with_empty_sums(connection, sql.with_sql_names(text, names))
        empty = {names[name]: pa.array([], ARROW_TYPES[kind]) for name, kind in types.items()}
        connection.register("events", pa.table(empty))
        try:
            [of_none] = connection.sql(f"SELECT {text} FROM events").to_arrow_table().columns
        except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
            raise SpecError(
                f"{what} cannot be computed: {sql.first_line(error)}. With within, it is an aggregate of the log's "
                f"columns, {_EXAMPLES}."
            ) from None
    if len(of_none) != 1 or (kind := kind_of(of_none.type, what)) not in ("boolean", "number"):
        raise SpecError(f"{what} must aggregate the events to a number or to true or false, {_EXAMPLES}.")
    return Expression(f"coalesce({text}, false)" if kind == "boolean" else text, (), kind)


def _with_empty_sums(connection: sql.Connection, text: str) -> str:
    def converted(function: str, argument: str) -> Any:
        return connection.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0]

    tree, wrapper = (
        json.loads(converted("json_serialize_sql", f"SELECT {each}")) for each in (text, "coalesce(0, 0)")
    )
    [coalesce] = wrapper["statements"][0]["node"]["select_list"]
    for node in list(walk(tree)):
        if node["class"] == "FUNCTION" and node["function_name"].lower() in ("sum", "count_if", "countif"):
            inner = dict(node)
            node.clear()
            node |= coalesce | {"children": [inner, coalesce["children"][1]]}
    return converted("json_deserialize_sql", json.dumps(tree)).removeprefix("SELECT ")
