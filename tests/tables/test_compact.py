import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.tables.arrays import compact, widen

NUMBERS = [st.floats(allow_nan=False, width=width) for width in (32, 64)] + [
    st.integers(-(2**bits), 2**bits).map(float) for bits in (7, 15, 31)
]


@settings(derandomize=True, deadline=None)
@given(st.one_of([st.lists(st.none() | one) for one in NUMBERS]), st.lists(st.none() | st.text()))
def test_nothing_is_lost(numbers, texts):
    for values, kind in ((numbers, pa.float64()), (texts, pa.string())):
        restored = widen(compact(pa.chunked_array([values[:2], values[2:]], kind)))
        assert (restored.type, repr(restored.to_pylist())) == (kind, repr(values))
