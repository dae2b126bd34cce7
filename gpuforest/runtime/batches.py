"""Rows in batches: cache-sized ones on the CPU's threads, budget-sized ones on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

from gpuforest.runtime.budget import in_halving_batches
from gpuforest.runtime.device import Device
from gpuforest.runtime.threads import in_parallel, shares, spans

R = TypeVar("R")

_CPU_BATCH_BYTES = 4 << 20
_LARGE_BATCH_BYTES = 128 << 20  # larger arrays would come fresh from the system each time
_FEWEST_ROWS = 4096  # that are worth a thread
_GPU_BATCH_BYTES = 2 << 30  # fills any card; more would only swell the memory pool


def in_batches(work: Callable[[slice], R], n_rows: int, bytes_per_row: int, device: Device) -> list[R]:
    """`work` of each batch of rows, in order. `bytes_per_row` is the scratch memory that it takes."""
    size = min(device.budget(), _GPU_BATCH_BYTES if device.is_gpu else _CPU_BATCH_BYTES)
    step = max(size // max(bytes_per_row, 1), 1)
    if device.is_gpu:
        return in_halving_batches(work, n_rows, step)
    batches = [slice(*span) for span in spans(n_rows, step)]
    with one_blas_thread():  # the threads are ours, so n_jobs holds
        return in_parallel(work, batches, device.n_threads)


def in_large_batches(work: Callable[[slice], R], n_rows: int, bytes_per_row: int, device: Device) -> list[R]:
    """As `in_batches`, for work whose kernels mind the cache themselves. Few calls leave the GIL free."""
    if device.is_gpu:
        return in_batches(work, n_rows, bytes_per_row, device)
    size = _LARGE_BATCH_BYTES
    if device.memory_limit is not None:
        size = min(size, device.memory_limit // device.n_threads)
    most = size // bytes_per_row + 1
    n_batches = (n_rows // (most * device.n_threads) + 1) * device.n_threads
    batches = [slice(*span) for span in shares(n_rows, n_batches, min(_FEWEST_ROWS, most))]
    return in_parallel(work, batches, device.n_threads)


def one_blas_thread() -> AbstractContextManager[object]:
    """For small solvers too, whose threads spin a hundred times as long as they work on a busy machine."""
    return blas_threads(1)


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """threadpoolctl's own `limit` describes every library first, which shows in a small job's time."""
    before = [(library, library.num_threads) for library in _libraries()]
    try:
        for library, _ in before:
            library.set_num_threads(count)
        yield
    finally:
        for library, own in before:
            library.set_num_threads(own)


@cache
def _libraries() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
