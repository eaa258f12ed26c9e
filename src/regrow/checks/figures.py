"""Numbers as they read in a sentence."""


def figure(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with no exponent on ordinary large numbers."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def percent(share: float) -> str:
    """A share as a percentage that does not round a rare event to 0%."""
    return f"{figure(100 * share, 3 if abs(share) > 0.99 else 2)}%"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
