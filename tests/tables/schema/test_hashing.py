import hashlib

import numpy as np
import pyarrow as pa
import pytest

from regrow.tables.schema.hashing import text_hashes


@pytest.mark.parametrize("distinct", [50, 10**9])
def test_a_texts_hash_is_half_of_its_md5_however_often_it_repeats(distinct, monkeypatch):
    monkeypatch.setattr("regrow.tables.arrays.ROWS_AT_ONCE", 25_000)
    numbers = np.random.default_rng(0).integers(distinct, size=60_000)
    texts = [None if number % 50 == 0 else f"é{number}" for number in numbers]
    expected = [
        0 if text is None else int.from_bytes(hashlib.md5(text.encode()).digest()[8:], "little")
        for text in texts
    ]
    assert text_hashes(pa.chunked_array([texts[:7], texts[7:]], pa.string())).tolist() == expected
