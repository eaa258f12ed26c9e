"""A model's encoding as C data, in the shapes that encoding.h declares. Users' text is only ever a string."""

import math
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

import numpy as np

from regrow.export.guide import Guide
from regrow.tables.kinds import STRING_TYPES
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import is_as_written, parse_value
from regrow.tables.parse.missing import MISSING_WORDS, missing_numbers
from regrow.tables.parse.numbers import FALSE_WORDS, NUMBER_WORDS, TRUE_WORDS
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import (
    Combination,
    Feature,
    LinearScore,
    Matches,
    Plain,
    TargetEncoding,
)
from regrow.tables.schema.linear import LinearModel
from regrow.tables.schema.schema import Label

_OPERATORS = {"-": "SUBTRACT", "/": "DIVIDE", "+": "ADD", "*": "MULTIPLY"}
_WORDS_BY_TYPE: dict[str, dict[str, float]] = {
    "number": NUMBER_WORDS,
    "boolean": dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0),
    "datetime": {},
}
# Not the quote or the backslash; nor "?", which starts a trigraph.
_UNESCAPED = frozenset(range(ord(" "), ord("~") + 1)) - set(b'"\\?')


def encoding_source(guide: Guide, options: ReadOptions) -> str:
    blank = dict.fromkeys(MISSING_WORDS, math.nan)
    dictionaries = {"own_missing": dict.fromkeys(options.missing, math.nan)}
    columns, texts = [], Encoder(guide.features).text_columns
    for index, column in enumerate(guide.columns):
        if column.levels is None and column.type not in STRING_TYPES:
            kind, exact, loose = column.type.upper(), "own_missing", f"{column.type}_words"
            dictionaries[loose] = _WORDS_BY_TYPE[column.type] | blank
        else:
            kind, exact, loose = "CATEGORY", f"levels_{index}", f"folded_{index}"
            vocabulary = Vocabulary(column.levels or ())
            dictionaries[exact] = _spellings(column.name, vocabulary, guide.missing, options)
            dictionaries[loose] = dict(vocabulary.spellings.loose)
        text = "AS_WRITTEN" if is_as_written(column.name, options) else "RESPELT"
        text = text if column.name in texts else "UNREAD"
        columns.append(_struct(_string(column.name), kind, f"&{exact}", f"&{loose}", text))
    if all(column.levels is not None or column.type in STRING_TYPES for column in guide.columns):
        del dictionaries["own_missing"]  # compilers warn of unused tables
    indexes = {column.name: index for index, column in enumerate(guide.columns)}
    fields = {
        "version": _string(guide.version),
        "columns": _array("column", columns),
        "column_count": len(columns),
        "indexes": _dictionary(indexes),
        "features": _array(
            "feature", [_feature(feature, indexes, guide.linear) for feature in guide.features]
        ),
        "labels": _array("char *const", [_string(_label_text(label)) for label in guide.labels]),
        "label_count": len(guide.labels),
        "threshold": _number(guide.threshold or 0),
        "log1p_target": int(guide.transform == "log1p"),
        "level": _level(guide),
        "missing": _numbers(sorted(missing_numbers(options.missing))),
        "letters": _packed("uint16_t", map(str, guide.letters)),
        "letter_count": len(guide.letters),
        "decimal_comma": int(options.decimal == ","),
        "local_times": int(guide.time_zone != "UTC"),
    }
    return "".join(
        [
            '/* How this model turns a row into the inputs of its trees. */\n#include "encoding.h"\n\n',
            *(
                f"static const dictionary {name} = {_dictionary(words)};\n\n"
                for name, words in dictionaries.items()
            ),
            *(
                f"static const linear_model linear_{index} = {_linear_model(model, indexes)};\n\n"
                for index, model in enumerate(guide.linear)
            ),
            "const encoding regrow_encoding = {\n",
            *(textwrap.indent(f".{name} = {value},\n", "  ") for name, value in fields.items()),
            "};\n",
        ]
    )


def _label_text(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _spellings(
    name: str, vocabulary: Vocabulary, missing: Iterable[str], options: ReadOptions
) -> dict[str, float]:
    """The code of each spelling. C changes the case of ASCII only, so other levels are listed in each case."""
    others = [
        unicodedata.normalize(form, cased)
        for level in vocabulary.levels
        if not level.isascii()
        for cased in (level, level.lower(), level.upper(), level.title())
        for form in ("NFC", "NFD")
    ]
    labels = {cell: parse_value(cell, "category", options, name) for cell in (*others, *missing)}
    codes = {level: vocabulary.code(level) for level in vocabulary.levels}
    known = {cell: vocabulary.code(str(label)) for cell, label in labels.items() if label is not None}
    # Only a missing cell is listed with no code: an unknown one still has its words.
    codes |= {cell: code for cell, code in known.items() if not math.isnan(code)}
    return codes | {cell: math.nan for cell, label in labels.items() if label is None}


def _feature(feature: Feature, indexes: Mapping[str, int], linear: Sequence[LinearModel]) -> str:
    if isinstance(feature, LinearScore):
        index = [model.parts for model in linear].index(feature.parts)
        return _struct(".kind = LINEAR_SCORE", f".model = &linear_{index}", f".output = {feature.label or 0}")
    edges = feature.edges if isinstance(feature, TargetEncoding) else [()] * len(feature.parts)
    parts = [_part(part, bin_edges, indexes) for part, bin_edges in zip(feature.parts, edges, strict=True)]
    fields = [f".parts = {_array('part', parts)}", f".part_count = {len(parts)}"]
    if isinstance(feature, Combination):
        return _struct(
            f".kind = {_OPERATORS[feature.operator]}", *fields, f".then = {_OPERATORS[feature.then or '+']}"
        )
    if isinstance(feature, Plain):
        levels = feature.levels if feature.reading == "category" else 0
        return _struct(".kind = PLAIN", *fields, f".levels = {levels}")
    if isinstance(feature, Matches):
        kind, otherwise = "MATCHES", 0.0
        cells, values = (
            np.frombuffer(feature.keys, "<u4").tolist(),
            np.frombuffer(feature.values, "<f4").tolist(),
        )
    else:
        kind, otherwise, cells, values = "TARGET_ENCODING", feature.default, feature.cells, feature.values
    return _struct(
        f".kind = {kind}",
        *fields,
        f".cells = {_packed('int64_t', map(str, cells))}",
        f".statistics = {_numbers(values)}",
        f".otherwise = {_number(otherwise)}",
    )


def _linear_model(model: LinearModel, indexes: Mapping[str, int]) -> str:
    terms = [
        _struct(
            _part(part, term.knots, indexes),
            _packed("int32_t", map(str, np.frombuffer(term.buckets, "<i4").tolist())),
            _packed("float", (f"{weight:.8e}f" for weight in table.ravel().tolist())),
            len(table),
        )
        for part, term, table in zip(model.parts, model.terms, model.tables, strict=True)
    ]
    return _struct(_array("term", terms), len(terms), _numbers(model.intercepts))


def _part(part: Plain, edges: Sequence[float], indexes: Mapping[str, int]) -> str:
    reading = "WHOLE" if part.reading in ("number", "category") else part.reading.upper()
    return _struct(indexes[part.column], reading, _numbers(edges))


def _dictionary(words: Mapping[str, float]) -> str:
    # A C string ends at a NUL, so no caller can send a word that holds one.
    ordered = sorted((text for text in words if "\0" not in text), key=str.encode)
    return _struct(
        _array("word", [_struct(_string(text), _number(words[text])) for text in ordered]), len(ordered)
    )


def _numbers(values: Sequence[float]) -> str:
    return _struct(_packed("double", map(_number, values)), len(values))


def _array(element: str, items: Iterable[str]) -> str:
    lines = textwrap.indent("".join(f"{item},\n" for item in items), "  ")
    return f"(const {element}[]){{\n{lines}}}" if lines else "NULL"


def _packed(element: str, numbers: Iterable[str]) -> str:
    return _array(element, map(", ".join, batched(numbers, 8, strict=False)))


def _struct(*fields: object) -> str:
    return f"{{{', '.join(map(str, fields))}}}"


def _number(value: float) -> str:
    return repr(float(value)).replace("nan", "NAN").replace("inf", "INFINITY")


def _string(text: str) -> str:
    return '"' + "".join(chr(byte) if byte in _UNESCAPED else f"\\{byte:03o}" for byte in text.encode()) + '"'


def _level(guide: Guide) -> str:
    if (level := guide.level) is None:
        return "{0, 0, 0, 0}"
    index = guide.features.index(Plain(level.column, "number"))
    form = "'-'" if level.form == "difference" else "'/'"
    return f"{{{form}, {index}, {_number(level.fallback)}, {_number(level.cushion)}}}"
