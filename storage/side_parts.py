"""The numbered files that keep a side table's rows. side_tables.json counts them, so that a lost one is noticed."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from regrow.errors import RegrowError
from regrow.spec.settings import digest_of
from regrow.storage.forgotten import forgotten_ids, is_forgotten
from regrow.storage.parquet_files import read_checked, write_checked
from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.system.files import remove_partial
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import row_keys
from regrow.tables.schema.schema import Schema

_NAMES = "[0-9]*.parquet"


def list_parts(project: Project, schema: Schema, name: str) -> list[Path]:
    folder = _folder(project, schema, name)
    counted, parts = _counts(project).get(folder.name, 0), sorted(folder.glob(_NAMES))
    if len(parts) < counted:
        raise RegrowError(
            f"Kept rows of the side table {name!r} are lost: {folder} has {len(parts)} of its {counted} files. "
            f"Restore it from a backup. Or delete {project.side_counts_path}, to go on with what is left and "
            "what the source holds."
        )
    return parts


def read_part(project: Project, path: Path) -> pa.Table:
    return read_checked(
        path,
        f"Restore it from a backup. Or delete it and {project.side_counts_path}, to go on with what is left and "
        "what the source holds.",
    )


def add_part(project: Project, schema: Schema, name: str, rows: pa.Table) -> int:
    """Keep the rows, if there are any, and count the parts. The caller holds the lock."""
    folder, parts = _folder(project, schema, name), list_parts(project, schema, name)
    if _is_by_key(schema, name):
        rows = _without(rows, schema, forgotten_ids(project))
    if len(rows) or not parts:
        parts.append(folder / f"{int(parts[-1].stem) + 1 if parts else 1:06}.parquet")
        write_checked(parts[-1], rows)
    if (counts := _counts(project)).get(folder.name) != len(parts):
        write_record(project.side_counts_path, counts | {folder.name: len(parts)})
    return len(parts)


def erase_forgotten(project: Project, ids: np.ndarray) -> None:
    """Also from the parts of side tables that the spec no longer has, if they hold the key's columns."""
    schema = project.schema
    others = {_folder(project, schema, name) for name in schema.sides if not _is_by_key(schema, name)}
    with project.lock("side_tables"):
        for folder in set(project.side_tables.glob("*/")) - others:
            remove_partial(folder)
            for path in folder.glob(_NAMES):
                rows = read_part(project, path)
                if set(schema.key) <= set(rows.column_names) and len(
                    kept := _without(rows, schema, ids)
                ) < len(rows):
                    write_checked(path, kept)


def _is_by_key(schema: Schema, name: str) -> bool:
    return bool(schema.key) and set(schema.sides[name].on) >= set(schema.key)


def _without(rows: pa.Table, schema: Schema, ids: np.ndarray) -> pa.Table:
    return (
        rows.filter(~is_forgotten(row_keys(RawTable(rows, "a side table"), schema), ids))
        if len(ids)
        else rows
    )


def _folder(project: Project, schema: Schema, name: str) -> Path:
    join = schema.sides[name]
    return project.side_tables / digest_of([name, join.on, join.time])


def _counts(project: Project) -> dict[str, int]:
    return read_derived(project.side_counts_path, dict[str, int]) or {}
