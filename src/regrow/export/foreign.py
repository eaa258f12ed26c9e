"""The formats that other libraries load. Each is one file with the guide inside, so the two stay together."""

import json
import re
from typing import Any

import lightgbm
import numpy as np
import treelite

from regrow.errors import DataError
from regrow.export.guide import guide_for
from regrow.export.samples import sample_matrix
from regrow.score.bundle import Bundle
from regrow.score.nodes import read_nodes
from regrow.score.parity import edge_rows
from regrow.score.text import ZERO, numbers
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain

_TRAILER = re.compile(r"(?m)^(?:regrow|pandas_categorical):.*\n?")
_NOT_TEXT = re.compile(r"-?[\d.]+|true|false|\d{4}-\d\d-\d\d.*").fullmatch
_CHECKED_ROWS = 500


def _json_dump(bundle: Bundle) -> bytes:
    dump = lightgbm.Booster(model_str=_annotated_text(bundle).decode()).dump_model()
    dump["regrow"] = json.loads(guide_for(bundle.version, bundle.metadata).as_json())
    for tree, fields in zip(dump["tree_info"], bundle.parsed_model.trees, strict=True):
        _restore_thresholds(tree["tree_structure"], numbers(fields.get("threshold", ""), float).tolist())
    # JSON has no word for infinity, but parsers read a number beyond their range as that.
    return re.sub(r'("threshold": -?)Infinity', r"\g<1>1e999", json.dumps(dump)).encode()


def _restore_thresholds(root: dict[str, Any], thresholds: list[float]) -> None:
    """LightGBM's dump cuts them off at 1e300, which sends larger values the other way."""
    nodes = [root]
    for node in nodes:
        if "split_index" in node:
            nodes += node["left_child"], node["right_child"]
            if node["decision_type"] == "<=":
                node["threshold"] = thresholds[node["split_index"]]


def _treelite_checkpoint(bundle: Bundle) -> bytes:
    model = bundle.parsed_model
    zero_as_missing = (read_nodes(model).feature >= model.features).any()
    if model.linear or zero_as_missing:
        setting = "linear_tree" if model.linear else "zero_as_missing"
        raise DataError(
            f"treelite cannot score {bundle.version} correctly, as it was trained with {setting}. "
            f"Train it with {setting} = false, or export it with --format lightgbm."
        )
    booster = lightgbm.Booster(model_str=bundle.model_text)
    try:
        converted = treelite.frontend.from_lightgbm(booster)
    except treelite.TreeliteError as error:
        raise DataError(
            f"treelite cannot read {bundle.version}: {str(error).splitlines()[0]!r}. Use --format lightgbm or c."
        ) from error
    guide = guide_for(bundle.version, bundle.metadata)
    converted.get_header_accessor().set_field("attributes", f'{{"regrow": {guide.as_json()}}}')
    checkpoint = converted.serialize_bytes()

    rows = edge_rows(model, sample_matrix(bundle), _CHECKED_ROWS)
    # The encoding gives neither fractional codes nor, in practice, values that only LightGBM takes for zero.
    codes = bundle.metadata.preprocessing.encoder.categorical
    rows[:, codes] = np.trunc(rows[:, codes])
    rows[np.abs(rows) <= ZERO] = 0
    theirs = treelite.gtil.predict(treelite.Model.deserialize_bytes(checkpoint), rows, nthread=1)
    expected = np.ravel(booster.predict(rows, num_threads=1))
    tolerance = 1e-4 if guide.labels else 1e-9  # treelite's sigmoid and softmax pass through float32
    if not np.allclose(theirs.ravel(), expected, rtol=tolerance, atol=1e-12):
        raise DataError(f"treelite scores {bundle.version} unlike LightGBM. Use --format lightgbm or c.")
    return checkpoint


def _annotated_text(bundle: Bundle) -> bytes:
    """LightGBM skips what follows the trees, but its Python package wants the categories on the last line."""
    text, guide = bundle.model_text, guide_for(bundle.version, bundle.metadata)
    own = re.search(r"(?m)^pandas_categorical:(\[.*)$", text)
    categories = own[1] if own else json.dumps(_pandas_categories(bundle.metadata.preprocessing.encoder))
    trees = _TRAILER.sub("", text).rstrip()
    return f"{trees}\n\nregrow:{guide.as_json()}\n\npandas_categorical:{categories}\n".encode()


def _pandas_categories(encoder: Encoder) -> list[tuple[str, ...]]:
    """With null here, LightGBM would score a frame by that frame's own codes. With [], it refuses the frame.

    Levels are text, and would match nothing in a frame that holds them as numbers, booleans or dates.
    """
    coded = [
        feature
        for feature in encoder.features
        if isinstance(feature, Plain) and feature.reading == "category"
    ]
    levels = [encoder.vocabularies[feature.column].levels[: feature.levels] for feature in coded]
    return [] if any(all(map(_NOT_TEXT, known)) for known in levels) else levels


SERIALISERS = {"lightgbm": _annotated_text, "json": _json_dump, "treelite": _treelite_checkpoint}
