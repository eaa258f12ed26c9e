"""Writing the C source package, building it, and checking the build against LightGBM and the encoder."""

import ctypes
import json
import logging
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np

from regrow.errors import RegrowError
from regrow.export.c.tables import encoding_source
from regrow.export.guide import Guide, guide_for
from regrow.export.samples import sample_inputs, sample_matrix
from regrow.score.bundle import Bundle
from regrow.score.c.compiler import NO_COMPILER, compile_library, find_compiler
from regrow.score.c.source import write_source
from regrow.score.library import Library
from regrow.score.parity import disagreement
from regrow.system.threads import default_threads
from regrow.tables.parse.columns import parse_value

log = logging.getLogger(__name__)

_TEMPLATES = files(__package__)
_FIXED_FILES = ("regrow.h", "regrow.c", "encoding.h", "cells.c", "ngrams.c")
_ERROR_SIZE = 512  # REGROW_ERROR_SIZE


def write_package(bundle: Bundle, folder: Path) -> list[str]:
    """Write the source and check a build of it. Returns a warning if there is no compiler to check it with."""
    _write_source(bundle, folder)
    if find_compiler() is None:
        return [f"The source was not checked against LightGBM. {NO_COMPILER}"]
    with tempfile.TemporaryDirectory() as scratch:
        _build_and_check(bundle, folder, Path(scratch, "model.so"))
    return []


def write_library(bundle: Bundle, path: Path) -> None:
    if find_compiler() is None:
        raise RegrowError(f"{NO_COMPILER} Or export with --format c, and build it elsewhere.")
    with tempfile.TemporaryDirectory() as scratch:
        _write_source(bundle, Path(scratch))
        _build_and_check(bundle, Path(scratch), Path(scratch, "model.so"))
        shutil.copy(Path(scratch, "model.so"), path)


def _write_source(bundle: Bundle, folder: Path) -> None:
    guide = guide_for(bundle.version, bundle.metadata)
    write_source(bundle.model_text, folder)
    for name in _FIXED_FILES:
        (folder / name).write_bytes((_TEMPLATES / name).read_bytes())
    (folder / "encoding.c").write_text(encoding_source(guide, bundle.metadata.schema.read))
    (folder / "regrow.json").write_text(guide.as_json(indent=1))
    (folder / "README.md").write_text(_readme(guide), encoding="utf-8")


def _readme(guide: Guide) -> str:
    """Users' text goes in as JSON strings in an indented block, where Markdown leaves it alone."""

    def quoted(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    columns = [
        f"    {column.type:9} {quoted(column.name)}"
        + (f", which you compute: {quoted(column.computed)}" if column.computed else "")
        for column in guide.columns
    ]
    labels = f", with the labels {quoted(guide.labels)}" if guide.labels else ""
    template = (_TEMPLATES / "package.md").read_text(encoding="utf-8")
    return template.format(
        version=guide.version, target=quoted(guide.target) + labels, columns="\n".join(columns)
    )


def _build_and_check(bundle: Bundle, source: Path, path: Path) -> None:
    log.info("Building the C source, to check it against LightGBM.")
    try:
        compile_library(sorted(source.glob("*.c")), path, default_threads())
    except RegrowError as error:
        raise RegrowError(f"{error} Name another compiler in CC, or use another --format.") from error
    library, matrix = Library(path), sample_matrix(bundle)
    difference = disagreement(library, bundle.model_text, matrix) or _encoding_difference(bundle, library)
    if difference:
        raise RegrowError(
            f"{difference} Nothing was exported. Check the flags in CC, or use another --format."
        )


def _encoding_difference(bundle: Bundle, library: Library) -> str | None:
    """A sentence on the first row that the library encodes differently from regrow."""
    encode, metadata = library.functions.regrow_encode, bundle.metadata
    encoder = metadata.preprocessing.encoder
    types, options = metadata.schema.all_types(), metadata.schema.read
    texts = ctypes.c_char_p * len(encoder.inputs)
    names = texts(*map(str.encode, encoder.inputs))
    found, error = np.empty(len(encoder.features)), ctypes.create_string_buffer(_ERROR_SIZE)
    for row in sample_inputs(bundle).to_pylist():
        cells = {name: _written(row[name], options.decimal or ".") for name in encoder.inputs}
        given = texts(*map(str.encode, cells.values()))
        encode(names, given, ctypes.c_size_t(len(names)), ctypes.c_void_p(found.ctypes.data), error)
        expected = encoder.encode_row(
            {name: parse_value(cells[name], types[name], options, name) for name in cells}
        )
        for index in np.flatnonzero(~np.isclose(found, expected, rtol=0, atol=0, equal_nan=True)):
            return f"The C code gives {found[index]} for {encoder.names[index]!r}, not {expected[index]}."
    return None


def _written(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    return "" if value is None else str(value)
