"""Made-up rows on which an export is checked. An export does not read the store."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from regrow.score.bundle import Bundle
from regrow.tables.parse.columns import ARROW_TYPES

_ROWS = 200
_EPOCH = datetime(1970, 1, 1)
_TEXTS = ("never seen", "The café of AB-12, and it is NOT a good one!", "東京の家 Ελλάδα 2024", "7.50")
_CENTURY = (-1e15, 2e15)  # in microseconds, as a profile has times


def sample_inputs(bundle: Bundle) -> pa.Table:
    """Parsed columns: known and unknown categories, numbers in the training range, and missing cells."""
    random, profile = np.random.default_rng(0), bundle.profile
    encoder, types = bundle.metadata.preprocessing.encoder, bundle.metadata.schema.all_types()
    columns = {}
    for name in encoder.inputs:
        known = profile.columns[name].quantiles if profile and name in profile.columns else ()
        pool: list[object]
        if name in encoder.vocabularies:
            pool = [*encoder.vocabularies[name].levels, *_TEXTS]
        elif name in encoder.text_columns:
            pool = [*_TEXTS]
        elif types[name] == "datetime":
            times = (*known, *random.uniform(*_CENTURY, 9))
            pool = [_EPOCH + timedelta(microseconds=int(time)) for time in times]
        elif types[name] == "boolean":
            pool = [0.0, 1.0]
        else:
            pool = [0.0, 1.0, *(known or random.normal(0, 100, 20).tolist())]
        picks = pa.array(random.integers(len(pool), size=_ROWS), mask=random.random(_ROWS) < 0.05)
        columns[name] = pa.array(pool, ARROW_TYPES[types[name]]).take(picks)
    return pa.table(columns)


def sample_matrix(bundle: Bundle) -> np.ndarray:
    return bundle.metadata.preprocessing.encoder.encode(sample_inputs(bundle))
