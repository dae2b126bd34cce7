"""Keeping to a device's memory budget: batches that shrink to fit, and early refusals."""

import math
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gpuforest.runtime.device import Array, Device, arrays_in

R = TypeVar("R")


def in_halving_batches(work: Callable[[slice], R], n_items: int, size: int) -> list[R]:
    """`work` of each batch of up to `size` items, in order. Running out of memory halves the size.

    `work` may be stopped half way and given the same items again.
    """
    results, start = [], 0
    while start < n_items:
        stop = min(start + max(size, 1), n_items)
        try:
            results.append(work(slice(start, stop)))
            start = stop
        except MemoryError:
            if stop - start == 1:
                raise
            size = (stop - start) // 2
    return results


def within_budget(work: Callable[[slice], R], n_items: int, bytes_per_item: int, device: Device) -> list[R]:
    """`in_halving_batches`, starting from as many items as the budget holds."""
    return in_halving_batches(work, n_items, device.budget() // max(bytes_per_item, 1))


def budgeted(n_items: int, bytes_per_item: int, device: Device) -> Iterator[slice]:
    """Batches that the budget holds, for a caller that itself retries when memory runs out."""
    step = max(device.budget() // max(bytes_per_item, 1), 1)
    return (slice(start, start + step) for start in range(0, n_items, step))


def require_memory(n_bytes: int, job: str, device: Device) -> None:
    """Refuse a job that must hold `n_bytes` on the device at once, however small its batches are."""
    if not device.is_gpu:
        limit, remedy = device.memory_limit, "the limit is {} MB: raise memory_limit"
        if limit is None and hasattr(os, "sysconf"):  # Windows lacks it
            limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            remedy = "this machine has {} MB: use fewer labels, or set a memory_limit that lets it swap"
        if limit is not None and n_bytes > limit:
            needed = f"{job} needs at least {math.ceil(n_bytes / 1e6):,} MB of memory"
            raise MemoryError(f"{needed}, and {remedy.format(f'{limit / 1e6:,g}')}")
        return
    if n_bytes <= device.room():
        return
    in_use = device.xp.get_default_memory_pool().used_bytes()
    raise MemoryError(
        f"{job} needs at least {math.ceil(n_bytes / 1e6):,} MB more GPU memory, and {device.name} has "
        f"room for {device.room() // 10**6:,} MB beside the {in_use // 10**6:,} MB of arrays on it: "
        f"{'raise memory_limit, ' if device.memory_limit else ''}free some memory or use device='cpu'"
    )


def bytes_in(value: Any, counts: Callable[[Array], bool] = lambda array: True) -> int:
    """The size of the arrays in `value`, or of those that `counts` picks."""
    return sum(array.nbytes for array in arrays_in(value) if counts(array))
