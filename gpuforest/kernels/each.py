"""Running a rule for each of many items, such as pixels, on either device."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from numpy import int64

from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Device
from gpuforest.runtime.threads import in_parallel, shares

if TYPE_CHECKING:
    from gpuforest.kernels.cuda import Kernel

Job = TypeVar("Job")

_FEWEST_ITEMS = 1 << 12  # that are worth a thread
_THREADS = 256


def for_each(
    rule: Callable[[Job, Number, Number, Number], None],
    on_cpu: Callable[[Job, int, int], None],
    job: Job,
    n_items: int,
    device: Device,
) -> None:
    """Call `rule(job, item, lane, n_lanes)`, which takes every `n_lanes`-th value of the item from `lane` on.

    A GPU gives each item a warp, whose lanes then read side by side. `on_cpu(job, start, stop)` is the
    compiled loop over the rule with one lane: numba cannot cache a loop that is made for it here.
    """
    if device.is_gpu:
        from gpuforest.kernels import cuda

        _kernel(rule).launch(cuda.blocks_for(n_items * cuda.WARP, _THREADS), _THREADS, job, int64(n_items))
    else:
        in_parallel(
            lambda span: on_cpu(job, *span),
            shares(n_items, device.n_threads, _FEWEST_ITEMS),
            device.n_threads,
        )


@cache
def _kernel(rule: Callable[[Job, Number, Number, Number], None]) -> "Kernel":
    from gpuforest.kernels import cuda

    def each(job: Job, n_items: Number) -> None:
        item = cuda.global_index() // cuda.WARP
        if item < n_items:
            rule(job, item, int64(cuda.lane_index()), int64(cuda.WARP))

    each.__name__ = each.__qualname__ = f"{rule.__name__}_each"
    each.__module__ = rule.__module__
    return cuda.kernel(each)
