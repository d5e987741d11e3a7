"""Work that would take hours says so in its first minutes, from its measured pace."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from taiqu.core.messages import Message, locale_language

Item = TypeVar("Item")

LONG_S = 3600.0
WATCHED_S = 60.0  # A shorter stretch may be mostly imports and starting up.


def _log(notice: Message) -> None:
    logging.getLogger("taiqu").warning(notice.text(locale_language()))


# Who is told. The command and the desk put their own in its place.
notifier: ContextVar[Callable[[Message], None]] = ContextVar("notifier", default=_log)


def paced(items: Iterable[Item], what: Message, total: int, at_once: int = 1) -> Iterator[Item]:
    """The items, and one notice if the rest would take long. `at_once` are worked on together."""
    started, told = time.monotonic(), False
    for done, item in enumerate(items, 1):
        yield item
        elapsed_s = time.monotonic() - started
        left_s = elapsed_s * (total - done) / done
        if not told and done % at_once == 0 and elapsed_s >= WATCHED_S and left_s > LONG_S:
            notifier.get()(Message("pace.long", what=what, hours=left_s / 3600))
            told = True
