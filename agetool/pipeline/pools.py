"""Running tasks in worker processes or on a Ray cluster, with retries after crashes and hangs."""

import faulthandler
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import psutil

from agetool.errors import AgetoolError
from agetool.pipeline import process_settings

WORKER_BYTES = 1.5e9  # memory for one worker: the models, and a batch of ordinary photos
GPU_WORKERS = 2  # each takes most of a gigabyte of GPU memory, and some cards have few encoders
HANG_TIMEOUT = 120.0  # seconds without progress, after which a worker is taken to hang


class WorkerPool(Protocol):
    """Somewhere to run tasks. `results` is the usual way to use one."""

    slots: int  # tasks that can run at once
    crash_errors: tuple[type[Exception], ...]  # what a task raises when its worker has died

    def submit(self, function: Callable, *arguments: Any) -> Future: ...

    def close(self) -> None: ...


def cores() -> int:
    return os.process_cpu_count() or 1


def free_memory() -> float:
    """Return the bytes of memory available."""
    limit = float("inf")
    with suppress(OSError, ValueError):  # a container's limit, which psutil does not see
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
    return min(psutil.virtual_memory().available, limit)


class InlinePool:
    """Runs each task at once, in this process."""

    slots, crash_errors = 1, tuple[type[Exception], ...]()

    def submit(self, function: Callable, *arguments: Any) -> Future:
        future: Future = Future()
        future.set_result(function(*arguments))
        return future

    def close(self) -> None:
        pass


class ProcessPool:
    """Runs tasks in local processes: `jobs` of them, or as many as cores and memory allow.

    Each has an executor of its own, since one crash fails all of an executor's tasks.
    """

    crash_errors: tuple[type[Exception], ...] = (BrokenExecutor,)

    def __init__(self, jobs: int | None) -> None:
        self.slots = jobs or max(min(cores(), int(free_memory() / WORKER_BYTES)), 1)
        self._context = multiprocessing.get_context("spawn")
        # Nothing is sent on this pipe. Workers exit when it closes, even if this process is killed.
        self._parent_pipe = self._context.Pipe(duplex=False)
        self._last_task: dict[ProcessPoolExecutor, Future] = {}

    def submit(self, function: Callable, *arguments: Any) -> Future:
        for executor in [executor for executor, last in self._last_task.items() if last.done()]:
            try:
                self._last_task[executor] = executor.submit(
                    _run_with_watchdog, function, *arguments
                )
                return self._last_task[executor]
            except BrokenExecutor:
                del self._last_task[executor]
        executor = ProcessPoolExecutor(1, self._context, _start_worker, self._parent_pipe[:1])
        self._last_task[executor] = executor.submit(_run_with_watchdog, function, *arguments)
        return self._last_task[executor]

    def close(self) -> None:
        self._parent_pipe[1].close()
        for executor in self._last_task:
            executor.shutdown()


class RayPool:
    """Runs tasks on a Ray cluster, with a slot for each CPU and the GPUs shared evenly."""

    def __init__(self, address: str | None) -> None:
        """With no address, a task that is already on a cluster submits to that cluster."""
        try:
            import ray
        except ImportError as error:
            raise AgetoolError(
                '--ray needs Ray. Install agetool with its extra: ".[ray]".'
            ) from error
        self._ray, self._owns_connection = ray, not ray.is_initialized()
        try:
            if self._owns_connection:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise AgetoolError(
                f"No Ray cluster answers at {address}. Start one with `ray start --head`."
            ) from error
        resources = ray.cluster_resources()
        self.slots = max(int(resources.get("CPU", 1)), 1)
        self.crash_errors: tuple[type[Exception], ...] = (
            ray.exceptions.WorkerCrashedError,
            ray.exceptions.NodeDiedError,
            ray.exceptions.OutOfMemoryError,
        )
        gpu_share = min(int(100 * resources.get("GPU", 0) / self.slots) / 100, 1)
        self._task = ray.remote(max_retries=0, num_gpus=gpu_share)(_on_cluster)
        self._running: dict[Future, Any] = {}

    def submit(self, function: Callable, *arguments: Any) -> Future:
        self._running = {
            future: task for future, task in self._running.items() if not future.done()
        }
        task = self._task.remote(Path.cwd(), function, *arguments)
        self._running[future := task.future()] = task
        return future

    def close(self) -> None:
        for task in (task for future, task in self._running.items() if not future.done()):
            self._ray.cancel(task, force=True)
        if self._owns_connection:
            self._ray.shutdown()


def _start_worker(parent_pipe: Any) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv()
        os._exit(0)

    process_settings.tune(is_worker=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _on_cluster(folder: Path, function: Callable, *arguments: Any) -> Any:
    process_settings.tune(is_worker=True)
    with suppress(OSError):  # relative paths then mean what they meant to the user
        os.chdir(folder)
    try:
        return _run_with_watchdog(function, *arguments)
    except AgetoolError as error:  # Ray would wrap its message in a traceback
        return error


def _run_with_watchdog(function: Callable, *arguments: Any) -> Any:
    """Run a task, during which `heartbeat` arms the watchdog."""
    global _watchdog_log
    with Path(os.devnull).open("w") as _watchdog_log:
        try:
            return function(*arguments)
        finally:
            faulthandler.cancel_dump_traceback_later()
            _watchdog_log = None


_watchdog_log: Any = None


def heartbeat(more_seconds: float = 0) -> None:
    """Restart the watchdog, which ends a worker silent for `HANG_TIMEOUT` plus `more_seconds`.

    It uses faulthandler's timer, which fires even while a decoder holds the interpreter's lock.
    Outside a worker this does nothing.
    """
    if _watchdog_log:
        faulthandler.dump_traceback_later(
            HANG_TIMEOUT + more_seconds, exit=True, file=_watchdog_log
        )


def check_jobs(jobs: int | str | None) -> None:
    if not (jobs in (None, "auto") or (isinstance(jobs, int) and jobs > 0)):
        raise AgetoolError(f"--jobs cannot be {jobs}. Choose auto, or 1 or more.")


@contextmanager
def pool_for(
    jobs: int | str | None, ray: str | None, has_gpu: bool = False
) -> Iterator[WorkerPool]:
    """Yield a Ray pool if there is an address, else processes if `jobs` is set, else run inline."""
    pool: WorkerPool = InlinePool()
    if ray:
        pool = RayPool(ray)
    elif jobs == "auto":
        pool = ProcessPool(GPU_WORKERS if has_gpu else None)
    elif jobs:
        pool = ProcessPool(int(jobs))
    try:
        yield pool
    finally:
        pool.close()


def run_groups[Item](
    pool: WorkerPool,
    function: Callable,
    groups: Iterable[Sequence[Item]],
    *shared: Any,
    most: int | None = None,
) -> Iterator[tuple[Sequence[Item], Any]]:
    """Run `function(group, *shared)` on each group, and yield (group, result) as each finishes.

    A group whose worker dies is retried whole, and then an item at a time. An item that still kills
    its worker yields None. At most `most` tasks run at once.
    """
    waiting, retries = iter(groups), deque[tuple[Sequence[Item], int]]()
    running: dict[Future, tuple[Sequence[Item], int]] = {}
    while True:
        while len(running) < min(pool.slots, most or pool.slots):
            group, crashes = retries.popleft() if retries else (next(waiting, ()), 0)
            if not group:
                break
            running[pool.submit(function, group, *shared)] = group, crashes
        if not running:
            return
        # On Windows, Ctrl-C cannot end a wait that has no limit.
        for future in wait(running, 0.5, FIRST_COMPLETED).done:
            group, crashes = running.pop(future)
            try:
                result = future.result()
            except pool.crash_errors:
                if not crashes:
                    retries.append((group, 1))
                elif len(group) > 1:
                    retries.extend(([item], 1) for item in group)
                else:
                    yield group, None
                continue
            if isinstance(result, AgetoolError):
                raise result
            yield group, result
