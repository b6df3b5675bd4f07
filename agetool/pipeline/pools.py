"""Running tasks in other processes, here or on a Ray cluster, and outliving their crashes."""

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
from agetool.pipeline import process

WORKER_BYTES = 1.5e9  # the models, and a batch of ordinary photos
PATIENCE = 120.0  # seconds without progress, after which a worker is taken to hang


class WorkerPool(Protocol):
    slots: int
    losses: tuple[type[Exception], ...]  # what a task raises when its worker has died

    def submit(self, function: Callable, *arguments: Any) -> Future: ...

    def close(self) -> None: ...


def cores() -> int:
    return os.process_cpu_count() or 1


def free_memory() -> float:
    limit = float("inf")
    with suppress(OSError, ValueError):  # a container's limit, which psutil does not see
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
    return min(psutil.virtual_memory().available, limit)


class InlinePool:
    """Runs each task at once, in this process."""

    slots, losses = 1, tuple[type[Exception], ...]()

    def submit(self, function: Callable, *arguments: Any) -> Future:
        future: Future = Future()
        future.set_result(function(*arguments))
        return future

    def close(self) -> None:
        pass


class ProcessPool:
    """Each slot has an executor of its own, since one crash ends all of an executor's tasks."""

    losses: tuple[type[Exception], ...] = (BrokenExecutor,)

    def __init__(self, jobs: int | None) -> None:
        self.slots = jobs or max(min(cores(), int(free_memory() / WORKER_BYTES)), 1)
        self._context = multiprocessing.get_context("spawn")
        self._lifeline = self._context.Pipe(duplex=False)
        self._last: dict[ProcessPoolExecutor, Future] = {}

    def submit(self, function: Callable, *arguments: Any) -> Future:
        for executor in [executor for executor, last in self._last.items() if last.done()]:
            try:
                self._last[executor] = executor.submit(_watched, function, *arguments)
                return self._last[executor]
            except BrokenExecutor:
                del self._last[executor]
        executor = ProcessPoolExecutor(1, self._context, _start_worker, self._lifeline[:1])
        self._last[executor] = executor.submit(_watched, function, *arguments)
        return self._last[executor]

    def close(self) -> None:
        self._lifeline[1].close()
        for executor in self._last:
            executor.shutdown()


class RayPool:
    def __init__(self, address: str | None) -> None:
        """Without an address, this is a task's way to the cluster that it runs on."""
        try:
            import ray
        except ImportError as error:
            raise AgetoolError(
                '--ray needs Ray. Install agetool with its extra: ".[ray]".'
            ) from error
        self._ray, self._is_own = ray, not ray.is_initialized()
        try:
            if self._is_own:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise AgetoolError(
                f"No Ray cluster answers at {address}. Start one with `ray start --head`."
            ) from error
        resources = ray.cluster_resources()
        self.slots = max(int(resources.get("CPU", 1)), 1)
        self.losses: tuple[type[Exception], ...] = (
            ray.exceptions.WorkerCrashedError,
            ray.exceptions.NodeDiedError,
            ray.exceptions.OutOfMemoryError,
        )
        share = min(int(100 * resources.get("GPU", 0) / self.slots) / 100, 1)
        self._task = ray.remote(max_retries=0, num_gpus=share)(_on_cluster)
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
        if self._is_own:
            self._ray.shutdown()


def _start_worker(lifeline: Any) -> None:
    def follow_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    process.tune(is_worker=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _on_cluster(folder: Path, function: Callable, *arguments: Any) -> Any:
    process.tune(is_worker=True)
    with suppress(OSError):  # relative paths then mean what they meant to the user
        os.chdir(folder)
    try:
        return _watched(function, *arguments)
    except AgetoolError as error:  # Ray would wrap its message in a traceback
        return error


def _watched(function: Callable, *arguments: Any) -> Any:
    global _watchdog_log
    with Path(os.devnull).open("w") as _watchdog_log:
        try:
            return function(*arguments)
        finally:
            faulthandler.cancel_dump_traceback_later()
            _watchdog_log = None


_watchdog_log: Any = None


def heartbeat(more_seconds: float = 0) -> None:
    """Say that a task is getting on. A worker that does not for too long is ended.

    faulthandler's timer fires even while a decoder holds the interpreter's lock.
    """
    if _watchdog_log:
        faulthandler.dump_traceback_later(PATIENCE + more_seconds, exit=True, file=_watchdog_log)


@contextmanager
def pool_for(jobs: int | str | None, ray: str | None) -> Iterator[WorkerPool]:
    pool: WorkerPool = InlinePool()
    if ray:
        pool = RayPool(ray)
    elif jobs:
        pool = ProcessPool(None if jobs == "auto" else int(jobs))
    try:
        yield pool
    finally:
        pool.close()


def results[Item](
    pool: WorkerPool,
    function: Callable,
    groups: Iterable[Sequence[Item]],
    *shared: Any,
    most: int | None = None,
) -> Iterator[tuple[Sequence[Item], Any]]:
    """Yield each group with its result, or with None for an item that kills every worker it meets.

    A group whose worker dies is tried again whole, and then an item at a time.
    """
    waiting, again = iter(groups), deque[tuple[Sequence[Item], int]]()
    running: dict[Future, tuple[Sequence[Item], int]] = {}
    while True:
        while len(running) < min(pool.slots, most or pool.slots):
            group, deaths = again.popleft() if again else (next(waiting, ()), 0)
            if not group:
                break
            running[pool.submit(function, group, *shared)] = group, deaths
        if not running:
            return
        # On Windows, Ctrl-C cannot end a wait that has no limit.
        for future in wait(running, 0.5, FIRST_COMPLETED).done:
            group, deaths = running.pop(future)
            try:
                result = future.result()
            except pool.losses:
                if not deaths:
                    again.append((group, 1))
                elif len(group) > 1:
                    again.extend(([item], 1) for item in group)
                else:
                    yield group, None
                continue
            if isinstance(result, AgetoolError):
                raise result
            yield group, result
