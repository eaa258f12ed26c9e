"""Keeps a LightGBM model fresh. Names load on first use, so that each job imports only what it needs."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from regrow.system.threads import end_openmp_threads

if TYPE_CHECKING:
    from regrow.api import load, train
    from regrow.errors import DataError, RegrowError, SpecError
    from regrow.estimators import Classifier, Ranker, Regressor
    from regrow.score.forest import Forest
    from regrow.score.model import BrokenInputWarning, Model
    from regrow.tables.io.reading import read_table

__all__ = [
    "BrokenInputWarning",
    "Classifier",
    "DataError",
    "Forest",
    "Model",
    "Ranker",
    "Regressor",
    "RegrowError",
    "SpecError",
    "load",
    "read_table",
    "train",
]

_HOMES = {
    "api": ("load", "train"),
    "errors": ("DataError", "RegrowError", "SpecError"),
    "estimators": ("Classifier", "Ranker", "Regressor"),
    "score.forest": ("Forest",),
    "score.model": ("BrokenInputWarning", "Model"),
    "tables.io.reading": ("read_table",),
}

os.register_at_fork(before=end_openmp_threads)


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"regrow.{module}"), name)
    raise AttributeError(f"module 'regrow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
