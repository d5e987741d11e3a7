"""Progress on standard error: notices, and on a terminal bars that leave nothing behind."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from taiqu.core.messages import Language, Message
from taiqu.core.pace import notifier
from taiqu.core.progress import tracker


@contextmanager
def notices(lang: Language) -> Iterator[None]:
    token = notifier.set(lambda notice: print(notice.text(lang), file=sys.stderr, flush=True))
    try:
        yield
    finally:
        notifier.reset(token)


@contextmanager
def progress_bars(lang: Language) -> Iterator[None]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:

        def bar(items: Iterable[Any], what: Message, total: int) -> Iterator[Any]:
            task = progress.add_task(escape(what.text(lang)), total=total)
            try:
                for item in items:
                    yield item
                    progress.advance(task)
            finally:
                progress.remove_task(task)

        token = tracker.set(bar)
        try:
            yield
        finally:
            tracker.reset(token)
