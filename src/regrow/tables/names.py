"""Column names: cleaning them, and matching them across files."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import count

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))


def fold(text: str) -> str:
    """The form under which names and labels are compared: "Day_Of_Week" is "day of week", "007" is "7"."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE))
    folded = " ".join(text.casefold().replace("_", " ").split()).removesuffix(".") or text.strip()
    # Spreadsheets and pandas turn the code 007 into 7.
    return (folded.lstrip("0") or "0") if folded.isdigit() else folded


def match_columns(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to the present one: exact first, then folded where only one fits."""
    names, offered = list(dict.fromkeys(wanted)), set(present)
    spare: dict[str, list[str]] = {}
    if not offered.issuperset(names):
        for name in offered.difference(names):
            spare.setdefault(fold(name), []).append(name)
    claims = Counter(fold(name) for name in names if name not in offered)
    matches = {}
    for name in names:
        if name in offered:
            matches[name] = name
        elif claims[key := fold(name)] == 1 and len(spare.get(key, ())) == 1:
            matches[name] = spare[key][0]
    return matches


def clean_names(header: Iterable[str]) -> list[str]:
    """Trimmed, unique names. Blank and repeated ones are named as pandas does, so that its frames match."""
    written = [
        " ".join(unicodedata.normalize("NFC", name.translate(_INVISIBLE)).split()) or f"Unnamed: {position}"
        for position, name in enumerate(header)
    ]
    taken = set(written)
    repeats: Counter[str] = Counter()
    names = []
    for name in written:
        unique = name
        while repeats[name] and (unique := f"{name}.{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        taken.add(unique)
        names.append(unique)
    return names


def distinct(names: Sequence[str], own: Collection[int] = ()) -> list[str]:
    """The same names, with a number after each repeat. The names at the positions `own` are kept first."""
    made, taken, claimed = list(names), set(names), set[str]()
    for index in sorted(range(len(names)), key=lambda index: index not in own):
        if (name := names[index]) in claimed:
            made[index] = next(new for number in count(2) if (new := f"{name}_{number}") not in taken)
            taken.add(made[index])
        claimed.add(name)
    return made
