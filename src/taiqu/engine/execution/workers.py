"""Where calls run: here, in local processes, or on a Dask cluster. The calls are the same."""

import gc
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from threadpoolctl import ThreadpoolController

from taiqu.core.extras import import_needed
from taiqu.core.messages import InputError, Message
from taiqu.core.pace import paced
from taiqu.core.progress import track
from taiqu.core.settings import Settings

if TYPE_CHECKING:
    from taiqu.engine.execution.pools import Pool

Call: TypeAlias = Callable[[], Any]
Ended: TypeAlias = tuple[int, Any]  # A call's position, and its value or else its error.

WORTH_STARTING_S = 2.0  # Starting processes and importing in them takes up to a second.
WORTH_STARTING_BYTES = 30_000_000
BRING_BLAS = ("numpy", "scipy.linalg", "torch")
POLL_S = 5.0
SILENT_POLLS = 24  # Counted and not timed, so that a computer's sleep is not taken for silence.


class WorkerDiedError(Exception):
    """A call's worker died, and died again when the call ran alone."""


def one_thread(call: Call) -> Any:
    """A threaded sum of floats depends on the number of threads, and results must not."""
    with _thread_pools(*(name in sys.modules for name in BRING_BLAS)).limit(
        limits=1, user_api="blas"
    ):
        return call()


@lru_cache(maxsize=1)
def _thread_pools(*imported: bool) -> ThreadpoolController:
    """The search for them is slow, so it is repeated only after an import that adds one."""
    return ThreadpoolController()


def _import(modules: Sequence[str]) -> None:
    for name in modules:
        import_needed(name)
    gc.freeze()


class Workers:
    """Runs calls. A call that raises, or that kills its worker twice, costs only itself."""

    def __init__(self, settings: Settings) -> None:
        self.address, self.wanted = settings.scheduler, bool(settings.workers)
        self._asked = settings.workers
        self.pool: Pool | None = None

    @cached_property
    def count(self) -> int:
        """Of local processes: as asked, or one per core."""
        return self._asked or import_needed("loky").cpu_count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self.pool:
            self.pool.close()
        self.pool = None

    def expect(self, input_bytes: int) -> None:
        """With much to read, start the workers without first timing some calls here."""
        if input_bytes > WORTH_STARTING_BYTES:
            self.start()

    def start(self) -> None:
        """Local workers, if there would be more than one."""
        if not self.pool and not self.address and self.count > 1:
            self.pool = self._start()
            self.preload(["taiqu.engine.ingest.fleet"])

    def preload(self, modules: Sequence[str]) -> None:
        """Have local workers that are running import these now, while this process works on."""
        if self.pool and not self.address:
            for _ in range(self.pool.size):
                self.pool.submit(partial(_import, modules))

    @property
    def running(self) -> int:
        """How many calls can run at once without starting anything."""
        return self.pool.size if self.pool else 1

    def attempt(self, calls: Sequence[Call], what: Message) -> Iterator[tuple[int, Exception]]:
        """Run them all, and give each error with its call's position. InputError stops them."""
        for position, outcome in self._tracked(calls, what):
            if isinstance(outcome, Exception):
                yield position, outcome

    def require(self, calls: Sequence[Call], what: Message) -> list[Any]:
        """For work that the run cannot do without."""
        try:
            return self.values(calls, what)
        except WorkerDiedError as error:
            raise InputError(Message("fleet.worker_lost")) from error

    def values(self, calls: Sequence[Call], what: Message) -> list[Any]:
        """The calls' values, in their order. The first error stops them."""
        values = {}
        for position, outcome in self._tracked(calls, what):
            if isinstance(outcome, Exception):
                raise outcome
            values[position] = outcome
        return [values[position] for position in range(len(calls))]

    def _tracked(self, calls: Sequence[Call], what: Message) -> Iterator[Ended]:
        ended = track(self._ended(calls), what, len(calls)) if calls else ()
        for position, outcome in paced(ended, what, len(calls), self.running):
            fatal = isinstance(outcome, BaseException) and not isinstance(outcome, Exception)
            if fatal or isinstance(outcome, InputError):
                raise outcome
            yield position, outcome

    def _ended(self, calls: Sequence[Call]) -> Iterator[Ended]:
        """Calls run in this process until their times show that workers would be faster."""
        started = time.perf_counter()
        for position, call in enumerate(calls):
            each_s = (time.perf_counter() - started) / max(position, 1)
            if self._worth_it(each_s, len(calls) - position):
                yield from self._in_workers(calls, deque(range(position, len(calls))))
                return
            try:
                outcome = one_thread(call)
            except Exception as error:
                outcome = error
            yield position, outcome

    def _worth_it(self, each_s: float, left: int) -> bool:
        if self.address:
            return True
        started = self.pool or self.wanted
        return left > 1 and bool(started or each_s * left > WORTH_STARTING_S) and self.count > 1

    def _in_workers(self, calls: Sequence[Call], waiting: deque[int]) -> Iterator[Ended]:
        running: dict[Future[Any], int] = {}
        suspects: deque[int] = deque()  # Under way when a worker died: each runs again, alone.
        died_once: set[int] = set()
        stalled_once: set[int] = set()
        while running or waiting or suspects:
            pool = self.pool = self.pool or self._start()
            queue, room = (suspects, 1) if suspects else (waiting, pool.size + 1)
            while queue and len(running) < room:
                position = queue.popleft()
                running[pool.submit(one_thread, calls[position])] = position
            ended = _first_ended(pool, running)
            if not ended or any(future.cancelled() for future in ended):
                self.close()
                if stalled_once.intersection(running.values()):
                    raise InputError(self._silence())
                stalled_once.update(running.values())
                waiting.extendleft(running.values())
                running.clear()
                continue
            for future in ended:
                position, error = running.pop(future), future.exception()
                if not isinstance(error, pool.death):
                    yield position, error or future.result()
                elif position in died_once:
                    yield position, WorkerDiedError(str(error))
                else:
                    died_once.add(position)
                    suspects.append(position)

    def _start(self) -> "Pool":
        from taiqu.engine.execution.pools import ClusterPool, ProcessPool

        return ClusterPool(self.address) if self.address else ProcessPool(self.count)

    def _silence(self) -> Message:
        if self.address:
            return Message("workers.cluster_silent", address=self.address)
        return Message("workers.silent")


def _first_ended(pool: "Pool", running: Iterable[Future[Any]]) -> set[Future[Any]]:
    """Wait for as long as the pool is at work. Gives nothing if it goes silent."""
    silent_polls = 0
    while silent_polls < SILENT_POLLS:
        if ended := wait(running, POLL_S, FIRST_COMPLETED).done:
            return ended
        silent_polls = 0 if pool.is_active() else silent_polls + 1
    return set()
