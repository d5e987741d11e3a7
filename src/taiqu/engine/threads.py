"""The parts of one large input, on the cores that this process may use."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Value = TypeVar("Value")

MOST_THREADS = 4  # Each holds a part in memory.


def in_threads(work: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """As `map`, with no more values waiting than there are threads."""
    count = min(pl.thread_pool_size(), MOST_THREADS, len(items))
    if count < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(count) as threads:
        running: deque[Future[Value]] = deque()
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
