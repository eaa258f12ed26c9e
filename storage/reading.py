"""The store as users query it: views under their own column names, on a connection that can only read."""

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError
from regrow.storage.cells import layouts
from regrow.storage.current import QUARANTINED, define_current
from regrow.storage.database import ROW_BITS, Database, opened
from regrow.storage.features import feature_column, opened_typed
from regrow.storage.project import Project
from regrow.tables.names import match_columns
from regrow.tables.schema import Schema

VIEWS = "rows, history, batches and quarantined"


def query_store(project: Project, query: str) -> pa.Table:
    with opened_typed(project):
        pass  # brings the feature table up to date, which a read-only connection cannot
    with opened(project, read_only=True) as database:
        define_current(database, project.schema)
        _define_views(database, project.schema)
        sql.confine(database.connection)
        try:
            if not sql.is_one_select(database.connection, query):
                raise SpecError(f"The store can only be read. Give one SELECT over {VIEWS}.")
            return database.table(query)
        except duckdb.Error as error:
            raise SpecError(
                f"The query failed: {sql.first_line(error).rstrip('.!?')}. The tables are {VIEWS}."
            ) from None


def _define_views(database: Database, schema: Schema) -> None:
    """`history` is every stored row, as text; `rows` is the current ones, typed as far as the spec knows them."""
    cell_column = _define_cells(database, schema)
    texts = ", ".join(f"{column} AS {sql.quoted(name)}" for name, column in cell_column.items())
    place = f"row_id >> {ROW_BITS} AS _batch, (row_id & {2**ROW_BITS - 1}) + 1 AS _row"
    database.run(f"CREATE TEMP VIEW history AS SELECT {place}, {texts} FROM cells")
    database.run(f"""
        CREATE TEMP VIEW quarantined AS
        SELECT {place}, reason AS _reason, {texts} FROM cells JOIN ({QUARANTINED}) USING (row_id)
    """)

    values = {name: f"cells.{column}" for name, column in cell_column.items()}
    for name, column in feature_column(schema).items():
        row = "labelled" if name in schema.target.reads else "described"
        values[name] = f"{row}.{column}" + "::BOOLEAN" * (schema.types[name] == "boolean")
    database.run(f"""
        CREATE TEMP VIEW "rows" AS
        SELECT {", ".join(f"{value} AS {sql.quoted(name)}" for name, value in values.items())},
               c.row_id >> {ROW_BITS} AS _batch
        FROM current c JOIN features described ON described.row_id = c.row_id
        JOIN features labelled ON labelled.row_id = coalesce(c.label_row, c.row_id)
        {"JOIN cells ON cells.row_id = c.row_id" if len(values) > len(schema.types) else ""}
        ORDER BY c.first_row
    """)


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
