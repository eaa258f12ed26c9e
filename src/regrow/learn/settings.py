"""The [learn] table of regrow.toml."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from msgspec import Struct, structs

from regrow.errors import SpecError

TunerName = Literal["tpe", "random", "grid", "greedy", "gp"]
SelectionMethod = Literal["auto", "none", "gain", "split", "permutation", "null"]

MIN_NODES, _MAX_FOLDS = 100, 20
_FEW_NODES, _MANY_NODES, _NODES_PER_SECOND = 120_000, 360_000, 20_000


class LearnSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    budget: float = 60
    """Seconds for all training: baselines, search, selection and both final fits."""
    threads: int | None = None
    trials: int | None = None
    """A number of trials in place of the budget. Nothing then depends on the clock, so a seed repeats the model."""
    seed: int = 0
    max_nodes: int | None = None
    """The most splits plus leaves in the model."""
    params: dict[str, Any] = {}
    """LightGBM parameters that are fixed, under any of their names."""
    monotone: dict[str, Literal[-1, 1]] = {}
    """Numeric columns with which the score may only rise (1) or only fall (-1)."""
    tuner: TunerName = "tpe"
    space: dict[str, list[Any] | dict[str, list[Any]]] = {}
    """What to search in place of regrow's own space: a list of values, or {distribution: arguments}."""
    selection: SelectionMethod = "auto"
    learn_features: bool = True
    threshold: float | str | None = None
    """The probability from which a row is called positive, or what to choose it for. Default: the metric."""
    transform: Literal["log1p"] | None = None
    categories: Literal["native", "label"] = "native"
    folds: int | None = None
    """How many folds each trial is scored on; 1 is a single validation set. Default: as many as time allows."""
    by_round: dict[str, dict[str, list[float]]] = {}
    """Parameters that change from round to round: {form: numbers}."""
    continue_training: bool = False
    """Add trees to the champion, on the rows that are new to it."""

    def __post_init__(self) -> None:
        if not 0 < self.budget < math.inf:
            raise SpecError(f"budget is {self.budget!r}; give a number of seconds above 0.")
        for name, lowest in (("threads", 1), ("trials", 1), ("seed", 0), ("max_nodes", MIN_NODES)):
            value = getattr(self, name)
            if value is not None and not lowest <= value < 2**31:
                raise SpecError(f"{name} is {value!r}; give a whole number from {lowest} to {2**31 - 1}.")
        if self.folds is not None and not 1 <= self.folds <= _MAX_FOLDS:
            raise SpecError(f"folds is {self.folds!r}; give a whole number from 1 to {_MAX_FOLDS}.")
        if isinstance(self.threshold, str):
            from regrow.evaluate.metrics import read_aim

            read_aim(self.threshold)
        elif self.threshold is not None and not 0 < self.threshold < 1:
            raise SpecError(f"threshold is {self.threshold!r}; give a probability between 0 and 1.")

    def with_functions(self, folder: Path) -> Self:
        """Loads the functions that `params` names as `module:function`."""
        from regrow.evaluate.user_functions import load_function, names_function

        params = {
            name: load_function(value, folder) if names_function(value) else value
            for name, value in self.params.items()
        }
        return structs.replace(self, params=params)

    @property
    def node_limit(self) -> int:
        """By default, as many nodes as compile to C within the time limit, or fewer if the budget is small."""
        by_budget = math.inf if self.trials or self.continue_training else _NODES_PER_SECOND * self.budget
        return self.max_nodes or int(min(max(by_budget, _FEW_NODES), _MANY_NODES))

    @property
    def is_plain(self) -> bool:
        """Whether nothing is set that `validate_settings` has to check."""
        tables = self.params, self.space, self.by_round, self.monotone
        return not (any(tables) or self.transform or self.threshold)
