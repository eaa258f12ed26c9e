"""Reading regrow.toml, with messages that say which key is wrong."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from regrow.errors import SpecError, did_you_mean
from regrow.spec.settings import Spec

_TOML_WORDS = {"str": "text in quotes", "array": "a [list]", "object": "a [table]", "float": "a number"}
_SYNTAX_FIXES = {
    "Cannot declare": "That [section] is already in the file: move the new lines under it.",
    "Cannot overwrite": "That key is already set above: keep one of the two.",
    "Invalid value": 'Put text in quotes, as in time = "day".',
    "Expected newline": 'Put text in quotes, as in retrain = "0 3 * * *".',
}


def parse_spec(text: str) -> Spec:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = "".join(f" {fix}" for start, fix in _SYNTAX_FIXES.items() if error.msg.startswith(start))
        raise SpecError(f"this is not valid TOML: {error}.{advice}") from None
    _refuse_unknown_keys(document, inspect.type_info(Spec), "")
    if "columns" not in document:
        raise SpecError("it has no [columns] yet. `regrow train FILE` adds them from a first table.")
    return convert(document, Spec)


def convert(document: object, kind: Any) -> Any:
    """Plain values as typed settings."""
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        where = where.rstrip("`")
        if problem.startswith("Invalid enum value"):
            problem = f"{problem.split(maxsplit=3)[3]} is not one of {_choices(kind, where)}"
        problem = re.sub(r"`(\w+)(?: \| null)?`", lambda word: _TOML_WORDS.get(word[1], word[1]), problem)
        problem = problem.replace("Object missing required field", "add the key")
        raise SpecError(f"{where + ': ' if where else ''}{problem[0].lower()}{problem[1:]}.") from None


def _refuse_unknown_keys(value: object, kind: inspect.Type, section: str) -> None:
    if not isinstance(value, dict):
        return
    for option in _options(kind):
        for key, item in value.items():
            path = f"{section}.{key}" if section else key
            if isinstance(option, inspect.DictType):
                _refuse_unknown_keys(item, option.value_type, path)
            elif isinstance(option, inspect.StructType):
                fields = {field.encode_name: field.type for field in option.fields}
                if key not in fields:
                    where = f" in [{section}]" if section else ""
                    raise SpecError(f"unknown key {key!r}{where}.{_advice(key, list(fields))}")
                _refuse_unknown_keys(item, fields[key], path)


def _advice(key: str, siblings: list[str]) -> str:
    """The nearest valid key: beside this one if there is a close one, else wherever it belongs."""
    paths = {path.rpartition(".")[2]: path for path, _ in reversed(list(_keys(inspect.type_info(Spec))))}
    if key not in paths and (near := did_you_mean(key, siblings, cutoff=0.7)):
        return near
    nearest = did_you_mean(key, paths, cutoff=0.7)
    if not nearest:
        return f"{did_you_mean(key, siblings, cutoff=0.4)} The keys here are {', '.join(siblings)}."
    section = next(path for name, path in paths.items() if repr(name) in nearest).rpartition(".")[0]
    location = f"under [{section}]" if section else "at the top, above the first [section]"
    return f"{'' if key in paths else nearest} That key belongs {location}."


def _keys(kind: inspect.Type, section: str = "") -> Iterator[tuple[str, inspect.Type]]:
    for option in _options(kind):
        if isinstance(option, inspect.StructType):
            for field in option.fields:
                yield f"{section}{field.encode_name}", field.type
                yield from _keys(field.type, f"{section}{field.encode_name}.")


def _options(kind: inspect.Type) -> tuple[inspect.Type, ...]:
    return kind.types if isinstance(kind, inspect.UnionType) else (kind,)


def _choices(kind: Any, where: str) -> str:
    found = dict(_keys(inspect.type_info(kind))).get(where, inspect.AnyType())
    literals = [option for option in _options(found) if isinstance(option, inspect.LiteralType)]
    return ", ".join(repr(value) for literal in literals for value in literal.values) or "the valid values"
