"""Work in batches that fit a GPU's memory budget."""

from collections.abc import Callable
from typing import TypeVar

import cupy
import numpy as np

from gpuforest.device import Device

R = TypeVar("R")

_LARGEST = 4 << 30  # bytes; fills any card, and more would only swell the memory pool


def within_budget(work: Callable[[int, int], R], ends: np.ndarray, device: Device, item: str) -> list[R]:
    """`work(start, stop)` over runs of items, of which the first i need `ends[i]` bytes together.

    A batch that runs out of memory all the same is halved.
    """
    _refuse_if_over(int(np.diff(ends).max(initial=0)), device.budget(), item)
    results, start, most = [], 0, len(ends)
    while start < len(ends) - 1:
        fitting = int(np.searchsorted(ends, ends[start] + min(device.budget(), _LARGEST), "right")) - 1
        stop = max(min(fitting, start + most), start + 1)
        try:
            results.append(work(start, stop))
            start = stop
        except cupy.cuda.memory.OutOfMemoryError:
            if stop - start == 1:
                raise MemoryError(_complaint(int(ends[stop] - ends[start]), item, "ran out")) from None
            most = (stop - start) // 2
    return results


def _refuse_if_over(needed: int, budget: int, item: str) -> None:
    if needed > budget:
        raise MemoryError(_complaint(needed, item, f"has {max(budget, 0) / 1e6:,.1f} MB to spare"))


def _complaint(needed: int, item: str, state: str) -> str:
    return f"{item} needs {needed / 1e6:,.1f} MB, but the GPU {state}: raise memory_limit or use device='cpu'"
