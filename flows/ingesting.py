"""The part of a flow that brings rows in."""

from pathlib import Path

import pyarrow as pa

from regrow.errors import DataError
from regrow.pipeline.ingest.events import store_for
from regrow.pipeline.ingest.intake import Intake, Source
from regrow.pipeline.ingest.tables import update_champions_history
from regrow.pipeline.retrain.results import Ingested
from regrow.storage.event_tables import event_stores
from regrow.storage.project import Project
from regrow.tasks import data


def ingest_all(intake: Intake, file: Path | None, *, only_events: bool = False) -> list[Ingested]:
    """A bad source fails the run, but only after the good ones are stored. Later runs skip it."""
    project, ingested, errors = intake.project, list[Ingested](), list[DataError]()
    meant = file and store_for(project, file)
    stores: list[Project] = [*event_stores(project), *[project] * (not only_events)]
    for store in stores:
        own = intake.beside(store)
        with store.lock("ingest", "Waiting for an ingest to end"):
            for source in own.waiting():
                try:
                    ingested.append(_ingest(own, source, to_train=False))
                except DataError as error:
                    own.refuse(source, error)
                    errors.append(error)
            if file and meant and meant.state == store.state and not own.is_stored(file):
                ingested.append(_ingest(own, file, to_train=store is project))
    intake.let_go()
    if project.schema.within is not None:
        ingested += data.rows_from_log(project, ingested)
    if ingested:
        update_champions_history(project)
    if errors:
        raise errors[0]
    pa.default_memory_pool().release_unused()
    return ingested


def _ingest(intake: Intake, source: Source, *, to_train: bool) -> Ingested:
    incoming = data.read(intake, source)
    validation = data.validate(intake, incoming)
    return data.store(intake, incoming, validation, to_train=to_train)
