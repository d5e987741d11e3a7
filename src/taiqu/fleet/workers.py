"""Where calls run: here, in local processes, or on a Dask cluster. The calls are the same."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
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

WORTH_STARTING_S = 4.0  # Starting processes and importing in them takes a second or two.
IDLE_S = 120  # After which the workers of a killed run leave.
THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)


def one_thread(call: Call) -> Any:
    """Sums of floats depend on how threads share them out; results may not."""
    with threadpool_limits(1, "blas"):
        return call()


class Workers(ExitStack):
    """Runs calls. A call that raises, or that kills its worker twice, costs only itself."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.address, self.asked = settings.scheduler, settings.workers
        self.count = settings.workers or loky.cpu_count()
        self.executor: Executor | None = None

    def attempt(self, calls: Iterable[Call], what: Message, total: int) -> dict[int, Exception]:
        """Run them all, and give the errors by the calls' positions."""
        ended = track(self._ended(enumerate(calls), total), what, total) if total else ()
        return {position: error for position, error in ended if error}

    def require(self, calls: Iterable[Call], what: Message, total: int) -> None:
        for _, error in track(self._ended(enumerate(calls), total), what, total) if total else ():
            if isinstance(error, BrokenExecutor):
                raise InputError(Message("fleet.worker_lost")) from error
            if error:
                raise error

    def _ended(
        self, calls: Iterator[tuple[int, Call]], total: int
    ) -> Iterator[tuple[int, Exception | None]]:
        """Here, until the calls so far show that workers would pay."""
        spent_s, done = 0.0, 0
        while not self._worth_it(spent_s / max(done, 1), total - done):
            if (numbered := next(calls, None)) is None:
                return
            started = time.perf_counter()
            try:
                one_thread(numbered[1])
            except InputError:
                raise
            except Exception as error:
                yield numbered[0], error
            else:
                yield numbered[0], None
            spent_s, done = spent_s + time.perf_counter() - started, done + 1
        yield from self._in_workers(calls)

    def _worth_it(self, each_s: float, left: int) -> bool:
        if self.address:
            return True
        started = self.executor or self.asked
        return self.count > 1 and left > 1 and bool(started or each_s * left > WORTH_STARTING_S)

    def _in_workers(
        self, calls: Iterator[tuple[int, Call]]
    ) -> Iterator[tuple[int, Exception | None]]:
        running: dict[Future[Any], tuple[int, Call]] = {}
        suspects: deque[tuple[int, Call]] = deque()  # Were under way when a worker died.
        while True:
            alone = bool(suspects)
            if alone:
                running[self._submit(suspects[0][1])] = suspects.popleft()
            while not alone and len(running) <= self.count and (numbered := next(calls, None)):
                running[self._submit(numbered[1])] = numbered
            if not running:
                return
            ended = wait(running, return_when=FIRST_COMPLETED).done
            if any(isinstance(future.exception(), BrokenExecutor) for future in ended):
                ended, self.executor = wait(running).done, None
            for future in ended:
                numbered, error = running.pop(future), future.exception()
                if isinstance(error, BrokenExecutor) and not alone:
                    suspects.append(numbered)
                elif error is None or (
                    isinstance(error, Exception) and not isinstance(error, InputError)
                ):
                    yield numbered[0], error
                else:
                    raise error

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
        executor = loky.ProcessPoolExecutor(self.count, timeout=IDLE_S, env=threads)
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
