"""The [learn] table of regrow.toml."""

import math
from typing import Any, Literal

from msgspec import Struct

from regrow.errors import SpecError

TunerName = Literal["tpe", "random", "grid", "greedy", "gp"]
SelectionMethod = Literal["auto", "none", "gain", "split", "permutation", "null"]


class LearnSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    budget: float = 60
    """Seconds for all learning: baselines, search, selection and both final fits."""
    threads: int | None = None
    trials: int | None = None
    """A number of trials in place of the budget. The clock then decides nothing, so a seed repeats."""
    seed: int = 0
    max_nodes: int = 120_000
    """The most splits plus leaves in the model. The default is about what compiles to C in 30 s."""
    params: dict[str, Any] = {}
    """LightGBM parameters that are fixed, under any of their names."""
    monotone: dict[str, Literal[-1, 1]] = {}
    """Numeric columns with which the score may only rise (1) or only fall (-1)."""
    tuner: TunerName = "tpe"
    space: dict[str, list[Any] | dict[str, list[Any]]] = {}
    """What to search in place of regrow's own space: a list of values, or {distribution: arguments}."""
    selection: SelectionMethod = "auto"
    learn_features: bool = True
    threshold: float | None = None
    """The probability from which a row is called positive. Default: chosen for the metric, or 0.5."""

    def __post_init__(self) -> None:
        if not 0 < self.budget < math.inf:
            raise SpecError(f"budget is {self.budget!r}; give a number of seconds above 0.")
        for name, least in (("threads", 1), ("trials", 1), ("seed", 0), ("max_nodes", 100)):
            value = getattr(self, name)
            if value is not None and not least <= value < 2**31:
                raise SpecError(f"{name} is {value!r}; give a whole number from {least} to {2**31 - 1}.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise SpecError(f"threshold is {self.threshold!r}; give a probability between 0 and 1.")
