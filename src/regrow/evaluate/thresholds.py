"""The probability from which a row is called positive."""

import re

import numpy as np

from regrow.errors import SpecError
from regrow.evaluate import formulas


def read_share(text: str) -> tuple[str | None, float]:
    """The name and the share in such as "recall@10%". No name unless it has that form, with a share above 0."""
    found = re.fullmatch(r"(\w+)@([0-9]{1,2}(?:\.[0-9]+)?)%", text)
    return (found[1], float(found[2]) / 100) if found and float(found[2]) else (None, 0)


def read_aim(text: str) -> tuple[str, float]:
    """What a threshold is chosen for, and its share if it has one."""
    if text in ("accuracy", "f1"):
        return text, 0
    aim, share = read_share(text)
    if aim not in ("precision", "flagged"):
        raise SpecError(
            f'threshold is {text!r}; give a probability, "f1", "accuracy", or such as "precision@80%" or "flagged@5%".'
        )
    return aim, share


def choose_threshold(
    aim: str, share: float, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> float:
    """A precision is reached with as many rows flagged as can be; out of reach, the nearest is taken."""
    ranked = formulas.Ranked(target, predictions)
    found, flagged = ranked.running_totals(weights)
    if not 0 < found[-1] < flagged[-1]:
        return 0.5
    if aim == "precision":
        precision = found / np.where(flagged > 0, flagged, 1)
        merit = found * (precision >= min(share, precision.max()))
    elif aim == "flagged":
        merit = -np.abs(flagged - share * flagged[-1])
    else:
        merit = 2 * found - flagged if aim == "accuracy" else found / (flagged + found[-1])
    edges, best = np.r_[1, ranked.levels, 0], merit.argmax()
    return float(np.clip((edges[best] + edges[best + 1]) / 2, 1e-9, 1 - 1e-9))
