"""Numbers as they read in a sentence."""

import math


def figure(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with no exponent on ordinary large numbers."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:z,.{digits}g}"


def percent(share: float) -> str:
    """A share as a percentage that does not round a rare event to 0%, or a common one to 100%."""
    if 0.99 < share < 1:
        return f"{100 * share:.{-math.floor(math.log10(100 - 100 * share) + 1e-9)}f}%"
    return f"{figure(100 * share, 3 if abs(share) >= 1 else 2)}%"


def shown_score(
    score: float | None, interval: tuple[float | None, float | None] = (None, None), period: str | None = None
) -> str:
    """With a `period`, the interval is the range for the next one."""
    (low, high), kind = interval, f"next {period}" if period else "95%"
    spread = "" if low is None or high is None else f" ({kind}: {figure(low)} to {figure(high)})"
    return "unknown" if score is None else figure(score) + spread


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
