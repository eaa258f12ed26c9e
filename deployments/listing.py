"""Prefect's API gives at most 200 of anything at once."""

from collections.abc import Callable
from typing import Any, TypeVar

Item = TypeVar("Item")

_PAGE = 200


def read_all(read: Callable[..., list[Item]], **filters: Any) -> list[Item]:
    """Every page of one of the client's `read_...s` methods."""
    found: list[Item] = []
    while True:
        found += (page := read(**filters, limit=_PAGE, offset=len(found)))
        if len(page) < _PAGE:
            return found
