"""Erasing all that a project holds about some keys."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec import Struct

from regrow.errors import SpecError
from regrow.pipeline.ingest.tables import update_champions_history
from regrow.storage.history_cache import remove_history
from regrow.storage.prediction_log import erase_from_logs
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.storage.redaction import redacted
from regrow.storage.scratch import clear_scratch
from regrow.storage.store.erasing import erase_from_events, erase_from_store
from regrow.storage.store.forgotten import forgotten_ids
from regrow.storage.store.side_tables import erase_from_side_tables
from regrow.system.files import remove
from regrow.tables.raw import RawTable
from regrow.tables.schema.hashing import text_hashes
from regrow.tables.schema.preparing import row_keys
from regrow.tables.schema.schema import Schema


class Forgotten(Struct, frozen=True):
    keys: int
    rows: int
    logged_predictions: int


def forget_keys(project: Project, keys: Sequence[Sequence[str]]) -> Forgotten:
    """Erase every stored row and logged score of these keys. Later files do not bring them back.

    The store changes first, in one atomic step. If a later step fails, a second call finishes the job.
    """
    texts = _key_texts(keys, project.schema)
    for store in project.stored_events():
        if store.state.name not in project.schema.events:
            raise SpecError(
                f"{store.state} holds events that regrow.toml no longer names, so they cannot be searched. Put "
                f"[events.{store.state.name}] back, or delete that folder."
            )
    # A running retrain would still train on these rows.
    with project.lock("retrain", "Waiting for a retrain to end"), project.lock("ingest"):
        clear_scratch(project)
        rows = erase_from_store(project, text_hashes(texts))
        all_ids = forgotten_ids(project)
        rows += erase_from_events(project, texts.to_pylist())
        remove_history(project)
        logged = erase_from_logs(project, all_ids)
        erase_from_side_tables(project, all_ids)
        for topic, alert in read_alerts(project).items():  # regrow 0.2.0 quoted cells in alerts
            set_alert(project, topic, redacted(project, alert.message))
        for page in project.reports.glob("data-*.html"):
            remove(page)
    update_champions_history(project)
    return Forgotten(len(keys), rows, logged)


def _key_texts(keys: Sequence[Sequence[str]], schema: Schema) -> pa.ChunkedArray:
    if not schema.key:
        raise SpecError("Rows are forgotten by their key, and regrow.toml names none. Set key first.")
    if wrong := [key for key in keys if len(key) != len(schema.key)]:
        raise SpecError(
            f"{','.join(wrong[0])!r} is not a whole key. Give {','.join(schema.key)}, joined by commas."
        )
    table = pa.Table.from_pylist([dict(zip(schema.key, key, strict=True)) for key in keys])
    return row_keys(RawTable(table, "the keys"), schema).drop_null()
