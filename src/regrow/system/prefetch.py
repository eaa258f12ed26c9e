"""Making the next item of a stream while the caller works on this one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The items must not be None. It pays where making them releases the GIL, as Arrow's kernels do."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
