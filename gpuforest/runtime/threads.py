"""The threads that run compiled code and NumPy calls side by side."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_POOLS: dict[tuple[int, int], ThreadPoolExecutor] = {}
_own = threading.local()


def in_parallel(work: Callable[[T], R], items: Iterable[T], n_threads: int) -> list[R]:
    """`work` of each item, in order. `work` must not call this function itself."""
    items = list(items)
    if n_threads == 1 or len(items) <= 1:
        return [work(item) for item in items]
    # Keyed by process, because a forked child inherits a pool without its threads.
    pools, key = getattr(_own, "pools", _POOLS), (n_threads, os.getpid())
    if key not in pools:
        pools.setdefault(key, ThreadPoolExecutor(n_threads, thread_name_prefix="gpuforest"))
    return list(pools[key].map(work, items))


def spans(length: int, step: int) -> list[tuple[int, int]]:
    """[start, stop) pieces of at most `step` that cover `range(length)`."""
    return [(start, min(start + step, length)) for start in range(0, length, step)]


def shares(length: int, n_threads: int, fewest: int = 1) -> list[tuple[int, int]]:
    """A span for each thread, or fewer if they would be shorter than `fewest`."""
    return spans(length, max(-(-length // n_threads), fewest))


def ahead(work: Callable[[T], R], items: Iterable[T], n_threads: int) -> Generator[R, None, None]:
    """`work` of each item, in order, on threads that go on with the next few between the yields.

    What one of them runs `in_parallel` gets further threads, which the others do not share.
    """
    waiting = iter(items)
    pool = ThreadPoolExecutor(n_threads, "gpuforest-ahead", lambda: setattr(_own, "pools", {}))
    try:
        running = deque(pool.submit(work, item) for item in islice(waiting, 2 * n_threads))
        while running:
            result = running.popleft().result()
            running.extend(pool.submit(work, item) for item in islice(waiting, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
