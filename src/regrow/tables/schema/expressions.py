"""SQL expressions of one row: derived features and computed targets."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError, did_you_mean
from regrow.sql import sql_names, with_sql_names
from regrow.tables.arrays import widened
from regrow.tables.kinds import STRING_TYPES, ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import ARROW_TYPES, is_as_written, parse_column
from regrow.tables.parse.labels import read_label
from regrow.tables.raw import RawTable
from regrow.tables.schema.schema import Expression

_NOT_OF_ONE_ROW = {
    "WINDOW": "a window function",
    "SUBQUERY": "a subquery",
    "STAR": "* or COLUMNS",
    "POSITIONAL_REFERENCE": "a column's position",
    "PARAMETER": "a parameter",
}
_OPENING = "SELECT TRY(\n"
_CLOCKS = {"now", "today", "ago", "transaction_timestamp", "localtime", "localtimestamp", "getvariable"}
_EQUALITIES = {
    f"COMPARE_{name}" for name in ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
}
_CLOCK_PREFIXES = ("current_", "get_current_", "txid_", "pg_")


def compile_expression(
    text: str, types: Mapping[str, ColumnType], options: ReadOptions, what: str
) -> Expression:
    """Check that `text` depends on one row of these columns and nothing else. `what` names it in errors."""
    with sql.confine(sql.connect()) as connection:
        nodes = list(walk(syntax_tree(connection, text, what)))
        for node in nodes:
            if forbidden := forbidden_part(node, types):
                raise SpecError(
                    f"{what} uses {forbidden}, so it would give other values in scoring than in training. "
                    "Compute it from the row's own columns, or supply it as a column or a side table."
                )
        reads = _columns_read(nodes, types, what)
        empty = pa.table({name: pa.array([], ARROW_TYPES[types[name]]) for name in reads})
        result = _run(connection, text, empty, what).type
    kind = kind_of(result, what)
    if kind == "category" and "words" in map(types.get, reads):  # As levels, its texts would be exported.
        kind = "words"
    return Expression(_with_parsed_labels(text, nodes, types, options), reads, kind)


def evaluate(connection: sql.Connection, expression: Expression, table: pa.Table) -> pa.ChunkedArray:
    """The expression's value for each parsed row; null where it fails, as for a cast of a stray word."""
    values = _run(connection, expression.sql, widened(table.select(expression.reads)), repr(expression.sql))
    result = RawTable(pa.table({"value": values}), expression.sql)
    return parse_column(result, "value", expression.kind, ReadOptions()).values


def _run(connection: sql.Connection, text: str, table: pa.Table, what: str) -> pa.ChunkedArray:
    names = sql_names(table.column_names)
    connection.register("one_row", table.rename_columns(list(names.values())))
    text = with_sql_names(text, names)
    try:
        # TRY also refuses aggregates, UNNEST and volatile functions such as random().
        return connection.sql(f"{_OPENING}{text}\n) FROM one_row").to_arrow_table().column(0)
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
        raise SpecError(
            f"{what} cannot be computed: {sql.first_line(error)}. "
            "It must be a valid SQL expression of one row, with no aggregates or random numbers."
        ) from None


def syntax_tree(connection: sql.Connection, text: str, what: str) -> Any:
    def parse(query: str) -> Any:
        [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        return json.loads(tree)

    # Parsed bare and in brackets: only one whole expression is valid both ways.
    bare, bracketed = parse(f"SELECT {text}"), parse(f"{_OPENING}{text}\n)")
    for tree in (bare, bracketed):
        if tree["error"]:
            raise SpecError(f"{what} is not a SQL expression: {tree['error_message']}.")
    return bracketed["statements"]


def walk(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from walk(child)


def forbidden_part(node: dict[str, Any], types: Mapping[str, ColumnType]) -> str | None:
    if node["class"] == "FUNCTION":
        name = node["function_name"].lower()
        if name == "age" and len(node["arguments"]) == 1:
            return "the clock (age with one argument)"
    elif node["class"] == "COLUMN_REF" and not match_columns(node["column_names"], types):
        name = node["column_names"][0].lower()
        if name not in {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}:
            return None
    else:
        return _NOT_OF_ONE_ROW.get(node["class"])
    return f"the clock ({name})" if name in _CLOCKS or name.startswith(_CLOCK_PREFIXES) else None


def _columns_read(nodes: list[dict[str, Any]], types: Mapping[str, ColumnType], what: str) -> tuple[str, ...]:
    def names(among: Any) -> list[str]:
        return [".".join(node["column_names"]) for node in among if node["class"] == "COLUMN_REF"]

    parameters = {name for node in nodes if node["class"] == "LAMBDA" for name in names(walk(node["lhs"]))}
    wanted = [name for name in names(nodes) if name not in parameters]
    found = match_columns(wanted, types)
    for name in wanted:
        if name not in found:
            raise SpecError(
                f"{what} reads {name!r}, which is not a column.{did_you_mean(name, types)} "
                "In SQL, odd column names take \"double quotes\" and text takes 'single quotes'."
            )
    if not found:
        raise SpecError(f"{what} reads no column, so it is the same for every row.")
    return tuple(dict.fromkeys(found.values()))


def _with_parsed_labels(
    text: str, nodes: list[dict[str, Any]], types: Mapping[str, ColumnType], options: ReadOptions
) -> str:
    """The cell 2.0 of a category is read as '2', so a literal that is compared with it is read the same way."""
    literals: dict[int, Any] = {}
    for node in nodes:
        operands = (
            node.get("children") or [node.get("left"), node.get("right")]
            if node["type"] in _EQUALITIES
            else []
        )
        names = [operand["column_names"][0] for operand in operands if operand["class"] == "COLUMN_REF"]
        for name in match_columns(names, types).values():
            if types[name] in STRING_TYPES and not is_as_written(name, options):
                literals |= {
                    operand["query_location"] - len(_OPENING): operand["literal"]["text"]
                    for operand in operands
                    if "literal" in operand
                }
    encoded = text.encode()  # DuckDB's positions count bytes.
    for start, literal in sorted(literals.items(), reverse=True):
        written, parsed = (f"'{label}'".encode() for label in (literal, read_label(literal) or literal))
        if encoded.startswith(written, start):
            encoded = encoded[:start] + parsed + encoded[start + len(written) :]
    return encoded.decode()


def kind_of(result: pa.DataType, what: str) -> ColumnType:
    if pa.types.is_boolean(result):
        return "boolean"
    if pa.types.is_integer(result) or pa.types.is_floating(result) or pa.types.is_decimal(result):
        return "number"
    if pa.types.is_timestamp(result) or pa.types.is_date(result):
        return "datetime"
    if pa.types.is_string(result) or pa.types.is_dictionary(result):
        return "category"
    raise SpecError(
        f"{what} gives a {result}, not a number, text, boolean or time. "
        "For the time between two dates, use date_diff('day', first, second)."
    )
