"""Long loops report here. The command draws bars; by default nothing is shown."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from taiqu.core.messages import Message

Item = TypeVar("Item")
Tracker = Callable[[Iterable[Any], Message, int], Iterator[Any]]

tracker: ContextVar[Tracker] = ContextVar("tracker", default=lambda items, what, total: iter(items))


def track(items: Iterable[Item], what: Message, total: int) -> Iterator[Item]:
    return tracker.get()(items, what, total)
