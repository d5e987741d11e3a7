"""Where calls run: here, in local processes, or on a Dask cluster. The calls are the same."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from typing import Any, TypeAlias

import loky
from threadpoolctl import threadpool_limits

from taiqu.core.extras import import_needed
from taiqu.core.messages import InputError, Message
from taiqu.core.progress import track
from taiqu.core.settings import Settings

Call: TypeAlias = Callable[[], Any]
Ended: TypeAlias = tuple[int, Any]  # A call's position, and its value or else its error.

WORTH_STARTING_S = 4.0  # Starting processes and importing in them takes a second or two.
WORTH_STARTING_BYTES = 50_000_000
IDLE_S = 120  # After which the workers of a killed run leave.
THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
# On Linux, workers keep freed memory for the next batch: faulting it in costs a tenth of a run.
ALLOCATOR = {
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "POLARS_THP": "1",
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:10000",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # Or loky takes a batch for a leak, and restarts them.
}


def one_thread(call: Call) -> Any:
    """Sums of floats depend on how threads share them out; results may not."""
    with threadpool_limits(1, "blas"):
        return call()


class Workers(ExitStack):
    """Runs calls. A call that raises, or that kills its worker twice, costs only itself."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.address, self.wanted = settings.scheduler, bool(settings.workers)
        self.count = settings.workers or loky.cpu_count()
        self.executor: Executor | None = None

    def expect(self, input_bytes: int) -> None:
        """With much to read, they start at once, and not after the first calls have been timed."""
        self.wanted |= input_bytes > WORTH_STARTING_BYTES

    @property
    def running(self) -> int:
        """How many calls can run at once without starting anything."""
        return self.count if self.executor else 1

    def attempt(self, calls: Sequence[Call], what: Message) -> Iterator[tuple[int, Exception]]:
        """Run them all, and give each error with its call's position. InputError stops them."""
        for position, outcome in self._tracked(calls, what):
            if isinstance(outcome, Exception):
                yield position, outcome

    def require(self, calls: Sequence[Call], what: Message) -> None:
        """For work that the run cannot do without."""
        try:
            self.values(calls, what)
        except BrokenExecutor as error:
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
        for position, outcome in track(self._ended(calls), what, len(calls)) if calls else ():
            fatal = isinstance(outcome, BaseException) and not isinstance(outcome, Exception)
            if fatal or isinstance(outcome, InputError):
                raise outcome
            yield position, outcome

    def _ended(self, calls: Sequence[Call]) -> Iterator[Ended]:
        """Here, until the calls so far show that workers would pay."""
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
        started = self.executor or self.wanted
        return self.count > 1 and left > 1 and bool(started or each_s * left > WORTH_STARTING_S)

    def _in_workers(self, calls: Sequence[Call], waiting: deque[int]) -> Iterator[Ended]:
        running: dict[Future[Any], int] = {}
        suspects: deque[int] = deque()  # Under way when a worker died: each runs again, alone.
        while running or waiting or suspects:
            alone = bool(suspects)
            queue = suspects if alone else waiting
            while queue and len(running) <= (0 if alone else self.count):
                position = queue.popleft()
                running[self._submit(calls[position])] = position
            ended = wait(running, return_when=FIRST_COMPLETED).done
            if any(isinstance(future.exception(), BrokenExecutor) for future in ended):
                ended, self.executor = wait(running).done, None
            for future in ended:
                position, error = running.pop(future), future.exception()
                if isinstance(error, BrokenExecutor) and not alone:
                    suspects.append(position)
                else:
                    yield position, error or future.result()

    def _submit(self, call: Call) -> Future[Any]:
        self.executor = self.executor or (self._cluster() if self.address else self._processes())
        try:
            return self.executor.submit(one_thread, call)
        except BrokenExecutor as error:  # A worker died since the last wait.
            future: Future[Any] = Future()
            future.set_exception(error)
            return future

    def _processes(self) -> Executor:
        """Fresh interpreters. Unlike multiprocessing's, they do not rerun the caller's script."""
        threads = dict.fromkeys(THREAD_VARIABLES, str(max(loky.cpu_count() // self.count, 1)))
        executor = loky.ProcessPoolExecutor(self.count, timeout=IDLE_S, env=threads | ALLOCATOR)
        self.callback(executor.shutdown, kill_workers=True)
        return executor

    def _cluster(self) -> Executor:
        try:
            client = self.enter_context(
                import_needed("distributed").Client(self.address, timeout=15, set_as_default=False)
            )
            client.wait_for_workers(1, timeout=60)
        except (OSError, ValueError) as error:
            raise InputError(
                Message("fleet.no_cluster", address=self.address, cause=error)
            ) from error
        self.count = 2 * sum(client.nthreads().values())
        return client.get_executor(pure=False)
