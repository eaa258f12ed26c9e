"""The store as users query it: views under their own column names, on a connection that can only read."""

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError
from regrow.sql import quoted
from regrow.storage.cells import layouts
from regrow.storage.current import QUARANTINED, define_current
from regrow.storage.database import ROW_BITS, Database, opened
from regrow.storage.features import feature_column, opened_typed
from regrow.storage.project import Project
from regrow.tables.names import fold, match_columns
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
            raise SpecError(f"The query failed: {sql.first_line(error)}. The tables are {VIEWS}.") from None


def _define_views(database: Database, schema: Schema) -> None:
    """`history` is every stored row, as text; `rows` is the current ones, typed."""
    untyped: dict[str, str] = {}
    parts = [
        f"SELECT row_id AS _row_id, {', '.join(f'NULL::VARCHAR AS {quoted(n)}' for n in schema.types)} FROM features WHERE false"
    ]
    for layout, names in layouts(database).items():
        in_spec = {stored: name for name, stored in match_columns(schema.types, names).items()}
        shown = [in_spec.get(name) or untyped.setdefault(fold(name), name) for name in names]
        cells = ", ".join(f"c{index}::VARCHAR AS {quoted(name)}" for index, name in enumerate(shown))
        parts.append(f"SELECT row_id AS _row_id, {cells} FROM cells_{layout}")
    database.run(f"CREATE TEMP VIEW cells AS {' UNION ALL BY NAME '.join(f'({part})' for part in parts)}")
    place = f"_row_id >> {ROW_BITS} AS _batch, (_row_id & {2**ROW_BITS - 1}) + 1 AS _row"
    database.run(f"CREATE TEMP VIEW history AS SELECT * EXCLUDE (_row_id), {place} FROM cells")
    database.run(f"""
        CREATE TEMP VIEW quarantined AS SELECT cells.*  EXCLUDE (_row_id), {place}, _reason
        FROM cells JOIN (SELECT row_id AS _row_id, reason AS _reason FROM ({QUARANTINED})) USING (_row_id)
    """)

    def typed(name: str, column: str) -> str:
        value = f"{'l' if name in schema.target.reads else 'f'}.{column}"
        return f"{value}::BOOLEAN" if schema.types[name] == "boolean" else value

    columns = [f"{typed(name, column)} AS {quoted(name)}" for name, column in feature_column(schema).items()]
    columns += [f"cells.{quoted(name)}" for name in untyped.values()]
    database.run(f"""
        CREATE TEMP VIEW "rows" AS SELECT {", ".join(columns)}, c.row_id >> {ROW_BITS} AS _batch
        FROM current c JOIN features f ON f.row_id = c.row_id
        JOIN features l ON l.row_id = coalesce(c.label_row, c.row_id)
        {"JOIN cells ON cells._row_id = c.row_id" if untyped else ""}
        ORDER BY c.first_row
    """)
