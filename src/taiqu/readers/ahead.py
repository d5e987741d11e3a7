"""Making the next item on another core while one is in use."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")


def ahead(items: Iterator[Item], is_large: Callable[[Item], bool]) -> Iterator[Item]:
    """The same items. From the first large one on, each is made while the one before is in use."""
    for item in items:
        if is_large(item) and pl.thread_pool_size() > 1:
            with ThreadPoolExecutor(1) as thread:
                made: Item | None = item
                del item
                while made is not None:
                    coming = thread.submit(next, items, None)
                    yield made
                    made = coming.result()
            return
        yield item
