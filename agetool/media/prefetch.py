"""Running a stream of frames in a thread of its own, a few items ahead of its consumer."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetched[Item](items: Iterator[Item], depth: int) -> Generator[Item]:
    """Yield `items`, computed up to `depth` ahead. No item may be None.

    The worker thread's exceptions are raised here.
    """
    worker = ThreadPoolExecutor(1)
    try:
        pending = deque(worker.submit(next, items, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, items, None))
            yield item
    finally:
        worker.shutdown(cancel_futures=True)
