"""Exporting a version in one of the formats, with warnings about what its caller has to do."""

import pickle
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from msgspec import Struct, structs

from regrow.export.c import package
from regrow.export.destinations import new_file, new_folder
from regrow.export.guide import computed_columns
from regrow.figures import count
from regrow.history.scoring import HistoryReader, Tables
from regrow.score.bundle import Bundle, history_files, write_bundle
from regrow.score.documents import Metadata
from regrow.score.model import Model


class Exported(Struct, frozen=True):
    version: str
    format: str
    output: str
    columns: tuple[str, ...]
    """What a caller has to supply."""
    warnings: tuple[str, ...]


def export(bundle: Bundle, form: str, path: Path, history: HistoryReader | None = None) -> Exported:
    """A bundle or a pickle takes along the part of the `history` that its features need."""
    metadata, runs_sql = bundle.metadata, form in ("bundle", "pickle")
    model = Model(
        bundle.version, bundle.model_text, _without_sources(metadata), bundle.profile, None, history
    )
    columns = tuple(model.columns) if runs_sql else metadata.preprocessing.encoder.inputs
    carried = model.inputs.history.tables() if runs_sql and model.inputs.history else {}
    computed = computed_columns(metadata.schema)
    warnings = [
        f"The caller has to supply {name!r}, which is {computed[name]}."
        for name in columns
        if name in computed
    ]
    if metadata.preprocessing.transform and form in ("lightgbm", "json", "treelite"):
        warnings.append("Its trees predict log1p of the target, so the caller has to apply expm1.")
    if (level := metadata.preprocessing.level) and form in ("lightgbm", "json", "treelite"):
        warnings.append(
            f"Its trees predict the target's {level.in_words}, so the caller has to apply the guide's level."
        )
    if (texts := metadata.preprocessing.encoder.text_columns) and form in ("lightgbm", "json", "treelite"):
        warnings.append(
            f"Its trees read scores of the words in {', '.join(map(repr, texts))}, which the caller has to compute "
            "from the guide. --format c has the code for that."
        )
    if carried:
        warnings.append(
            f"It holds {count(sum(map(len, carried.values())), 'row')} of history, with their ids and values, and gets "
            "no later ones. --no-history leaves them out."
        )

    is_folder = form == "bundle" or (form == "c" and path.suffix.lower() != ".zip")
    with (new_folder if is_folder else new_file)(path) as aside:
        if form == "bundle":
            _write_portable_bundle(bundle, aside, carried)
        elif form == "pickle":
            aside.write_bytes(pickle.dumps(model))
        elif form == "c":
            warnings += (package.write_package if is_folder else _write_zipped_package)(bundle, aside)
        elif form == "so":
            package.write_library(bundle, aside)
        else:
            from regrow.export.foreign import SERIALISERS  # LightGBM takes a second to import

            aside.write_bytes(SERIALISERS[form](bundle))
    return Exported(bundle.version, form, str(path), columns, tuple(warnings))


def _write_portable_bundle(bundle: Bundle, path: Path, history: Tables) -> None:
    """Leaves out row ids, holdout labels, the spec, and any text that can quote a row or a source."""
    evaluation = bundle.evaluation
    contents = {
        "model.txt": bundle.model_text,
        "model.json": _without_sources(bundle.metadata),
        "profile.json": bundle.profile,
        "lineage.json": bundle.lineage,
        "metrics.json": evaluation
        and structs.replace(evaluation, warnings=(), notes=(), ingested=(), checks=()),
        **{history_files(bundle.metadata.schema)[source]: table for source, table in history.items()},
    }
    write_bundle(path, bundle.version, {name: found for name, found in contents.items() if found is not None})


def _without_sources(metadata: Metadata) -> Metadata:
    sides = {name: structs.replace(join, source="") for name, join in metadata.schema.sides.items()}
    return structs.replace(metadata, schema=structs.replace(metadata.schema, sides=sides))


def _write_zipped_package(bundle: Bundle, path: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, ZipFile(path, "w", ZIP_DEFLATED) as archive:
        warnings = package.write_package(bundle, Path(scratch))
        for file in sorted(Path(scratch).iterdir()):
            archive.write(file, file.name)
    return warnings
