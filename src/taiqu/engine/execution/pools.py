"""Local processes and a Dask cluster, behind one small interface."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, suppress
from threading import Thread
from typing import Any, Protocol

import loky
import psutil

from taiqu.core.extras import collect_garbage_seldom, import_needed
from taiqu.core.messages import InputError, Message

IDLE_S = 120  # After which the workers of a killed run leave.
LEAST_CPU_S = 0.05  # Less than this is the clock's resolution, not work.
CONNECT_S = 15
FIRST_WORKER_S = 60
THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
# On Linux, workers keep freed memory for the next batch: faulting it in costs a tenth of a run.
ALLOCATOR = {
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TOP_PAD_": str(2**26),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "POLARS_THP": "1",
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:10000",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # Or loky takes a batch for a leak, and restarts them.
}


class Pool(Protocol):
    size: int  # How many calls to keep under way.
    death: type[Exception]  # The error of a call whose worker died.

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The future is cancelled if the whole pool is lost."""

    def is_active(self) -> bool:
        """Whether there has been a sign of work since this last said so."""

    def close(self) -> None:
        """Abandon the calls under way."""


class ProcessPool:
    """Fresh interpreters. Unlike multiprocessing's, they do not rerun the caller's script."""

    death: type[Exception] = BrokenExecutor

    def __init__(self, size: int) -> None:
        self.size, self.cpu_s = size, 0.0
        self.executor = self._executor()

    def _executor(self) -> Any:
        threads = dict.fromkeys(THREAD_VARIABLES, str(max(loky.cpu_count() // self.size, 1)))
        return loky.ProcessPoolExecutor(
            self.size, timeout=IDLE_S, env=threads | ALLOCATOR, initializer=collect_garbage_seldom
        )

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self.executor.submit(function, *arguments)
        except BrokenExecutor:  # One death ends all the workers, and fails their calls.
            self.executor = self._executor()
            return self.executor.submit(function, *arguments)

    def is_active(self) -> bool:
        """A long call uses the processor. A deadlocked or suspended worker does not."""
        cpu_s = 0.0
        for pid in list(self.executor._processes):
            with suppress(psutil.NoSuchProcess):
                cpu_s += sum(psutil.Process(pid).cpu_times()[:2])
        if active := abs(cpu_s - self.cpu_s) >= LEAST_CPU_S:
            self.cpu_s = cpu_s
        return active

    def close(self) -> None:
        """Without waiting for loky's own thread, which may be what is stuck."""
        workers = list(self.executor._processes.values())
        self.executor.shutdown(wait=False, kill_workers=True)
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                if worker.is_alive():
                    psutil.Process(worker.pid).kill()
            worker.join()


class ClusterPool:
    """The workers of a Dask scheduler, which itself drops any that stop sending heartbeats."""

    def __init__(self, address: str) -> None:
        self.dask = import_needed("distributed")
        self.death: type[Exception] = self.dask.KilledWorker
        connected: Future[None] = Future()
        # Dask's own timeout does not cover a scheduler that accepts the call and never answers.
        Thread(target=self._connect, args=(address, connected), daemon=True).start()
        try:
            connected.result(2 * CONNECT_S + FIRST_WORKER_S)
        except (OSError, ValueError) as error:
            cause = str(error) or type(error).__name__
            raise InputError(Message("fleet.no_cluster", address=address, cause=cause)) from error

    def _connect(self, address: str, connected: Future[None]) -> None:
        try:
            with ExitStack() as on_failure:
                self.client = self.dask.Client(address, timeout=CONNECT_S, set_as_default=False)
                on_failure.callback(self.close)
                self.client.wait_for_workers(1, timeout=FIRST_WORKER_S)
                self.size = 2 * self._threads()
                self.executor = self.client.get_executor(pure=False)
                on_failure.pop_all()
        except Exception as error:
            connected.set_exception(error)
        else:
            connected.set_result(None)

    def _threads(self) -> int:
        return sum(self.client.nthreads(callback_timeout=CONNECT_S).values())

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self.executor.submit(function, *arguments)
        except self.dask.client.ClosedClientError:
            lost: Future[Any] = Future()
            lost.cancel()
            lost.set_running_or_notify_cancel()
            return lost

    def is_active(self) -> bool:
        try:
            return self.client.status == "running" and self._threads() > 0
        except OSError:
            return False

    def close(self) -> None:
        with suppress(OSError):
            self.client.close(timeout=CONNECT_S)
