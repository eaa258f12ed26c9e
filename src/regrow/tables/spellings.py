"""Finding a label among known ones: as it is spelt if it can be, and only otherwise more loosely."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.labels import plain_spelling
from regrow.tables.names import fold


def loose_spelling(label: str) -> str:
    """One form for "New_York" and "new york", for "007" and "7", and for "1.10", "1,1" and "1.1"."""
    return fold(plain_spelling(label))


class Spellings:
    """Known labels. An unseen spelling that fits several of them matches none, unless `first_in_doubt`."""

    def __init__(self, known: Sequence[str], *, first_in_doubt: bool = False) -> None:
        self._exact = {label: place for place, label in enumerate(known)}
        self._first_in_doubt = first_in_doubt

    @cached_property
    def loose(self) -> dict[str, int]:
        fitting: dict[str, list[int]] = {}
        for label, place in self._exact.items():
            fitting.setdefault(loose_spelling(label), []).append(place)
        return {form: found[0] for form, found in fitting.items() if len(found) == 1 or self._first_in_doubt}

    def place(self, label: str) -> int | None:
        if (place := self._exact.get(label)) is not None:
            return place
        plain = plain_spelling(label)
        return self._exact[plain] if plain in self._exact else self.loose.get(fold(plain))


def respelt(labels: pa.ChunkedArray, known: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text labels, where each that is not among `known` takes the spelling of the one that it matches."""
    distinct, known = pc.unique(labels).drop_null(), pc.unique(known).drop_null()
    unseen = distinct.filter(pc.invert(pc.is_in(distinct, known)))
    if not len(unseen):
        return labels
    spellings = Spellings(known.to_pylist())
    matches = known.take(pa.array(map(spellings.place, unseen.to_pylist()), pa.int64()))
    return pc.coalesce(matches.take(pc.index_in(labels, unseen)), labels)
