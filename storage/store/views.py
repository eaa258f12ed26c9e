"""The store as users query it: views under their own column names, on a connection that can only read."""

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError
from regrow.sql import free_name, sql_names, with_sql_names
from regrow.storage.project import Project
from regrow.storage.store.current_rows import QUARANTINED, define_current
from regrow.storage.store.database import ROW_BITS, Database, opened
from regrow.storage.store.raw_rows import layouts
from regrow.storage.store.typed_rows import feature_column, opened_typed
from regrow.tables.limits import within_memory
from regrow.tables.names import clean_names, match_columns
from regrow.tables.schema.schema import Schema

VIEWS = "rows, history, batches and quarantined"
_FETCH_ROWS = 100_000


def query_store(project: Project, query: str) -> pa.Table:
    with opened_typed(project):
        pass  # brings the feature table up to date, which a read-only connection cannot
    with opened(project, read_only=True) as database:
        define_current(database, project.schema)
        names = _define_views(database, project.schema)
        sql.confine(database.connection)
        try:
            query = with_sql_names(query, names)
            if not sql.is_one_select(database.connection, query):
                raise SpecError(f"The store can only be read. Give one SELECT over {VIEWS}.")
            reader = database.connection.sql(query).to_arrow_reader(_FETCH_ROWS)
            parts = within_memory(
                (pa.Table.from_batches([batch]) for batch in reader),
                "the result",
                "memory",
                "Select fewer rows or columns.",
            )
            result = pa.concat_tables([reader.schema.empty_table(), *parts])
            return result.rename_columns(clean_names(result.column_names))
        except duckdb.IOException:
            raise  # The store is damaged, and not the query.
        except (duckdb.Error, OSError) as error:  # Once rows are flowing, an error comes through Arrow.
            raise SpecError(
                f"The query failed: {sql.first_line(error).rstrip('.!?')}. The tables are {VIEWS}."
            ) from None


def _define_views(database: Database, schema: Schema) -> dict[str, str]:
    """`history` is every stored row, as text; `rows` is the current ones, typed as far as the spec knows them.

    Returns the name that each column has in them.
    """
    cell_column = _define_cells(database, schema)
    names = sql_names(cell_column)
    batch, number, reason = (free_name(name, names) for name in ("_batch", "_row", "_reason"))
    texts = ", ".join(f"{column} AS {sql.quoted(names[name])}" for name, column in cell_column.items())
    position = f"row_id >> {ROW_BITS} AS {batch}, (row_id & {2**ROW_BITS - 1}) + 1 AS {number}"
    database.run(f"CREATE TEMP VIEW history AS SELECT {position}, {texts} FROM cells")
    database.run(f"""
        CREATE TEMP VIEW quarantined AS
        SELECT {position}, reason AS {reason}, {texts} FROM cells JOIN ({QUARANTINED}) USING (row_id)
    """)

    values = {name: f"cells.{column}" for name, column in cell_column.items()}
    for name, column in feature_column(schema).items():
        row = "labelled" if name in schema.target.reads else "described"
        values[name] = f"{row}.{column}" + "::BOOLEAN" * (schema.types[name] == "boolean")
    database.run(f"""
        CREATE TEMP VIEW "rows" AS
        SELECT {", ".join(f"{value} AS {sql.quoted(names[name])}" for name, value in values.items())},
               c.row_id >> {ROW_BITS} AS {batch}
        FROM current c JOIN features described ON described.row_id = c.row_id
        JOIN features labelled ON labelled.row_id = coalesce(c.label_row, c.row_id)
        {"JOIN cells ON cells.row_id = c.row_id" if len(values) > len(schema.types) else ""}
        ORDER BY c.first_row
    """)
    return names


def _define_cells(database: Database, schema: Schema) -> dict[str, str]:
    """Define `cells`, all layouts in one, and return each column's name in it."""
    cell_column = feature_column(schema)
    blank = ", ".join(f"NULL::VARCHAR AS {column}" for column in cell_column.values())
    parts = [f"SELECT 0::BIGINT AS row_id, {blank} WHERE false"]
    for layout, names in layouts(database).items():
        known = {stored: name for name, stored in match_columns(cell_column, names).items()}
        columns = [cell_column.setdefault(known.get(name, name), f"f{len(cell_column)}") for name in names]
        cells = ", ".join(f"c{index}::VARCHAR AS {column}" for index, column in enumerate(columns))
        parts.append(f"SELECT row_id, {cells} FROM cells_{layout}")
    database.run(f"CREATE TEMP VIEW cells AS {' UNION ALL BY NAME '.join(f'({part})' for part in parts)}")
    return cell_column
