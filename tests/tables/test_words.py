import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.tables.io.reading import read_raw
from regrow.tables.parse.inference import infer_types
from regrow.tables.words.ngrams import ngrams_by_slice, ngrams_of_text

ROWS = 600
RANDOM = np.random.default_rng(0)


def drawn(options, count, between=""):
    return [between.join(RANDOM.choice(list(options), count)) for _ in range(ROWS)]


WORDS = {
    "prose": drawn(
        ["the", "a", "food", "was", "cold", "good", "slow", "waiter", "never", "again", "lovely"], 9, " "
    ),
    "chinese": drawn("好吃难吃服务很慢不再来价格便宜", 9),
    "codes": [f"{kind}-{RANDOM.integers(10**7)}" for kind in drawn(["TX", "RED", "XL", "B2"], 2, "-")],
    "joined codes": [f"{kind}{RANDOM.integers(10**7)}" for kind in drawn(["TX", "RED", "XL"], 1)],
}
WORDS["under a heading"] = [f"{'Thank you for writing. ' * 20}{text}" for text in WORDS["prose"]]
WORDS["with a serial"] = [f"{text}{at}" for at, text in enumerate(WORDS["chinese"])]
IDS = {
    "serial": [f"CUST-{number:06}" for number in range(ROWS)],
    "serial by region": [f"ORD-{region}-{at}" for at, region in enumerate(drawn(["EU", "US", "UK"], 1))],
    "spaced serial": [f"Order {region} {at}" for at, region in enumerate(drawn(["EU", "US", "UK"], 1))],
    "serial first": [f"INV-{at:05}-{region}/2024" for at, region in enumerate(drawn(["EU", "US"], 1))],
    "uuid": [str(uuid.UUID(bytes=RANDOM.bytes(16), version=4)) for _ in range(ROWS)],
    "hex": drawn("0123456789abcdef", 12),
    "letters": [f"{RANDOM.integers(9999):04}-{tail}" for tail in drawn("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 5)],
    "review_id": WORDS["codes"],
}


@pytest.mark.parametrize(("columns", "kind"), [(WORDS, "words"), (IDS, "text")])
def test_ids_are_told_from_words(columns, kind):
    assert infer_types(read_raw(pd.DataFrame(columns))) == dict.fromkeys(columns, kind)


def test_stored_models_keep_their_buckets():
    assert ngrams_of_text("Né 東").tolist() == [
        1046324,
        262681,
        239867,
        1182103,
        65536,
        503928,
        393020,
        793320,
        487291,
        2036226,
        1385982,
        1998067,
    ]


def test_case_accents_and_punctuation_make_no_difference():
    spellings = ["Café, ΕΛΛΆΔΑ", "cafe ελλαδα", "  CAFE\u0301 -- Ελλάδα!", "caf\u00ade\u00a0ελλάδα"]
    assert len({tuple(ngrams_of_text(text)) for text in spellings}) == 1
    assert tuple(ngrams_of_text("cafe")) != tuple(ngrams_of_text("cave"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=12), min_size=2, max_size=6))
def test_a_column_has_the_ngrams_of_its_cells(texts):
    [(buckets, ends)] = ngrams_by_slice(pa.array(texts)[1:])
    assert [part.tolist() for part in np.split(buckets, ends[1:-1])] == [
        ngrams_of_text(text).tolist() for text in texts[1:]
    ]
