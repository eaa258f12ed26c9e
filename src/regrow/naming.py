"""Names that regrow makes up, beside those that its users chose."""

from collections.abc import Collection, Sequence
from itertools import count


def distinct(names: Sequence[str], own: Collection[int] = ()) -> list[str]:
    """The same names, with a number after each repeat. Those at the positions `own` have first claim."""
    made, taken, claimed = list(names), set(names), set[str]()
    for place in sorted(range(len(names)), key=lambda place: place not in own):
        if (name := names[place]) in claimed:
            made[place] = next(one for number in count(2) if (one := f"{name}_{number}") not in taken)
            taken.add(made[place])
        claimed.add(name)
    return made
