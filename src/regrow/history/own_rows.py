"""The rows that are being scored are history for the later ones among them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.history.sources import KEY, LABEL, TIME, without_labels
from regrow.tables.arrays import widen
from regrow.tables.kinds import ColumnType
from regrow.tables.names import match_columns
from regrow.tables.parse.labels import match_spellings
from regrow.tables.raw import RawTable, with_conventions_of
from regrow.tables.schema.preparing import parse_table, row_keys, row_times
from regrow.tables.schema.schema import Schema
from regrow.tables.schema.target import encode_target

_PLACEHOLDER_ROWS = 20


def own_columns(schema: Schema, names: Sequence[str]) -> list[str]:
    """The columns of a file that give these columns of the history."""
    labelling = [*schema.target.reads, *filter(None, [schema.weight])] if LABEL in names else []
    return list(
        dict.fromkeys([*schema.identity, *(name for name in names if name in schema.types), *labelling])
    )


def as_history(raw: RawTable, schema: Schema, names: Sequence[str]) -> pa.Table:
    """Its rows with these columns, TIME and, if it has the key, KEY. What it lacks is missing."""
    raw = with_conventions_of(raw, schema.all_types())
    present = match_columns(schema.types, raw.cells.column_names)
    types: dict[str, ColumnType] = {name: schema.types[name] for name in own_columns(schema, names)}
    parsed = parse_table(raw, types, schema.read, schema.target).table
    columns = {name: parsed[name] for name in names if name in types} | {TIME: row_times(raw, schema)[0]}
    if LABEL in names:
        labels = np.full(len(parsed), np.nan)
        if present.keys() >= set(schema.target.reads):
            labels = encode_target(schema.target, parsed)[0]
            labels = np.nan_to_num(labels) if schema.unlabelled_is_negative else labels
        if schema.weight in present:
            labels = np.where(parsed[schema.weight].to_numpy() == 0, np.nan, labels)
        columns[LABEL] = pa.chunked_array([labels])
    if schema.key and present.keys() >= set(schema.key):
        from regrow.tables.schema.hashing import text_hashes  # DuckDB is slow to import

        columns[KEY] = pa.chunked_array([text_hashes(row_keys(raw, schema))])
    return pa.table(columns).filter(pa.array(raw.intact_rows()))


def merged(stored: pa.Table, own: pa.Table, schema: Schema) -> pa.Table:
    """Both as one history. A row that is in both counts once, with the cells that `own` has for it."""
    names = [name for name in stored.column_names if name in own.column_names]
    stored = pa.table({name: stored[name] if name == KEY else widen(stored[name]) for name in names})
    own = own.select(names).filter(pc.is_valid(own[TIME]))
    for index, name in enumerate(own.column_names):
        if pa.types.is_string(own[name].type):
            own = own.set_column(index, name, match_spellings(own[name], stored[name]))
    if LABEL in own.column_names and _is_placeholder(own[LABEL].to_numpy(), schema):
        own = without_labels(own, np.ones(len(own), bool))
    given = [name for name in own.column_names if name != LABEL and own[name].null_count < len(own)]
    identity = [KEY, TIME] if KEY in given else given
    near = np.flatnonzero(np.isin(stored[TIME].to_numpy(), pc.unique(own[TIME]).to_numpy()))
    frames = [
        table.select(identity).to_pandas().set_axis(range(len(identity)), axis=1)
        for table in (own, stored.take(near))
    ]
    on = [*frames[0].columns, "copy"]
    for frame in frames:
        frame["copy"] = 0 if KEY in given else frame.groupby(on[:-1], dropna=False).cumcount()
    latest = ~frames[0].duplicated(keep="last").to_numpy()
    twins = frames[0][latest].merge(frames[1].assign(row=near), how="left", on=on)["row"]
    own, rows = own.filter(latest), pa.array(twins, from_pandas=True).cast(pa.int64())
    columns = {
        name: pc.coalesce(_nulled(own[name]), _nulled(stored[name]).take(rows))
        for name in stored.column_names
    }
    if (
        LABEL in columns and schema.unlabelled_is_negative
    ):  # An export does not list the positives that came later.
        columns[LABEL] = pc.max_element_wise(columns[LABEL], _nulled(stored[LABEL]).take(rows))
    is_left = np.ones(len(stored), bool)
    is_left[rows.drop_null().to_numpy()] = False
    return pa.concat_tables([stored.filter(is_left), pa.table(columns)]).combine_chunks()


def _nulled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def _is_placeholder(labels: np.ndarray, schema: Schema) -> bool:
    """Files to score often hold a 0 for each value that is not known yet."""
    known = labels[~np.isnan(labels)]
    return not schema.target.classes and len(known) >= _PLACEHOLDER_ROWS and not np.ptp(known)
