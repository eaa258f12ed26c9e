"""The words that move a model's scores most. The model knows only hashes, so they are found in the rows."""

from collections import Counter

import numpy as np
import pyarrow as pa

from regrow.report.stats.binning import LEAST_ROWS
from regrow.report.stats.fact_types import TellingWords
from regrow.sampling import sample_rows
from regrow.tables.arrays import widen
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain
from regrow.tables.words.detection import pieces_of
from regrow.tables.words.ngrams import Texts

_ROWS, _READ, _CANDIDATES, _SHOWN = 5000, 1000, 3000, 12


def telling_words(encoder: Encoder, name: str, cells: pa.ChunkedArray) -> TellingWords | None:
    """A word's size is its score as a text of its own, and it counts more the more rows have it."""
    part = Plain(name, "words")
    models = sorted(
        (model for model in encoder.linear if part in model.parts), key=lambda model: len(model.parts)
    )
    texts = widen(cells.take(sample_rows(len(cells), _ROWS))).drop_null().to_pylist()
    counts = Counter(word for text in texts for word in pieces_of(text[:_READ]))
    common = {word: rows for word, rows in counts.most_common(_CANDIDATES) if rows >= LEAST_ROWS}
    if not (models and common):
        return None
    words = list(common)
    scores = models[0].term_of(models[0].parts.index(part), Texts.of(pa.chunked_array([words])))
    outputs = scores.argmax(1)
    sizes = scores[np.arange(len(words)), outputs]
    strongest = np.argsort(-np.abs(sizes) * np.log1p(list(common.values())), kind="stable")[:_SHOWN]
    strongest = strongest[np.argsort(-sizes[strongest], kind="stable")]
    classes = tuple(outputs[strongest].tolist()) if scores.shape[1] > 1 else ()
    return TellingWords(name, {words[index]: round(float(sizes[index]), 4) for index in strongest}, classes)
