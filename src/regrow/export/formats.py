"""Exporting a version: which writer each format takes, and what its caller should know."""

import tempfile
from pathlib import Path
from pkgutil import resolve_name
from zipfile import ZIP_DEFLATED, ZipFile

from msgspec import Struct

from regrow.export import native
from regrow.export.c import package
from regrow.export.destinations import new_file, new_folder
from regrow.export.guide import computed_columns
from regrow.score.bundle import Bundle
from regrow.score.model import Model

# By name, since LightGBM takes a second to import and some formats do without it.
_FILE_WRITERS = {
    "pickle": "regrow.export.native:write_pickle",
    "lightgbm": "regrow.export.foreign:write_lightgbm",
    "json": "regrow.export.foreign:write_json",
    "treelite": "regrow.export.foreign:write_treelite",
    "so": "regrow.export.c.package:write_library",
}


class Exported(Struct, frozen=True):
    version: str
    format: str
    output: str
    columns: tuple[str, ...]
    """What a caller has to supply."""
    warnings: tuple[str, ...]


def export(bundle: Bundle, form: str, path: Path) -> Exported:
    unchecked = None
    if form in _FILE_WRITERS:
        with new_file(path) as aside:
            resolve_name(_FILE_WRITERS[form])(bundle, aside)
    elif form == "bundle":
        with new_folder(path) as aside:
            native.write_portable_bundle(bundle, aside)
    elif path.suffix.lower() == ".zip":
        with new_file(path) as aside, tempfile.TemporaryDirectory() as scratch:
            unchecked = package.write_package(bundle, Path(scratch))
            with ZipFile(aside, "w", ZIP_DEFLATED) as archive:
                for file in sorted(Path(scratch).iterdir()):
                    archive.write(file, file.name)
    else:
        with new_folder(path) as aside:
            unchecked = package.write_package(bundle, aside)
    columns, warnings = _asked_of_the_caller(bundle, runs_sql=form in ("bundle", "pickle"))
    if bundle.metadata.preprocessing.transform and form in ("lightgbm", "json", "treelite"):
        warnings.append("Its trees predict log1p of the target, so the caller has to apply expm1.")
    return Exported(bundle.version, form, str(path), columns, (*warnings, *filter(None, [unchecked])))


def _asked_of_the_caller(bundle: Bundle, *, runs_sql: bool) -> tuple[tuple[str, ...], list[str]]:
    metadata = bundle.metadata
    columns = tuple(Model.from_bundle(bundle).columns) if runs_sql else metadata.preprocessing.encoder.inputs
    ways = computed_columns(metadata.schema)
    return columns, [
        f"The caller has to supply {name!r}, which is {ways[name]}." for name in columns if name in ways
    ]
