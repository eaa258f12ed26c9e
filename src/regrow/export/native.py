"""The formats that regrow itself loads, less what only the project should know."""

import pickle
from pathlib import Path

from msgspec import structs

from regrow.score.bundle import Bundle, write_bundle
from regrow.score.documents import Metadata
from regrow.score.model import Model


def write_portable_bundle(bundle: Bundle, path: Path) -> None:
    """Row ids, holdout labels and the spec stay behind, as does any text that can quote a row or a source."""
    evaluation = bundle.evaluation
    contents = {
        "model.txt": bundle.model_text,
        "model.json": _without_sources(bundle.metadata),
        "profile.json": bundle.profile,
        "lineage.json": bundle.lineage,
        "metrics.json": evaluation
        and structs.replace(evaluation, worries=(), notes=(), ingested=(), checks=()),
    }
    write_bundle(path, bundle.version, {name: found for name, found in contents.items() if found is not None})


def write_pickle(bundle: Bundle, path: Path) -> None:
    model = Model(bundle.version, bundle.model_text, _without_sources(bundle.metadata), bundle.profile)
    path.write_bytes(pickle.dumps(model))


def _without_sources(metadata: Metadata) -> Metadata:
    sides = {name: structs.replace(join, source="") for name, join in metadata.schema.sides.items()}
    return structs.replace(metadata, schema=structs.replace(metadata.schema, sides=sides))
