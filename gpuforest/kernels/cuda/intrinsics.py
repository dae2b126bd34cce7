"""What a kernel can ask of the GPU: its place in the grid, barriers, warp exchanges, atomics and memory.

Grids and blocks are one-dimensional. Every warp operation takes all 32 lanes.
"""

from dataclasses import dataclass
from typing import Any

from numpy import int32, int64, uint32

WARP = 32

_INTEGERS = ("int32", "uint32", "int64", "uint64")
_NUMBERS = (*_INTEGERS, "float32", "float64")


@dataclass(frozen=True)
class Intrinsic:
    """A C++ expression with a `{}` for each argument."""

    code: str
    returns: Any = None  # a NumPy type, "same" for that of the first argument, or None
    accepts: tuple[str, ...] = ()  # the types of the first argument, or of its items

    def __call__(self, *args: Any) -> Any:
        raise RuntimeError(f"{self.code} can be used only inside a kernel")


class Atomic(Intrinsic):
    """Takes (array, index, value) and gives the item's previous value."""


class Allocation(Intrinsic):
    """Takes a dtype first and gives an array of it."""


thread_index = Intrinsic("(int)threadIdx.x", int32)
block_index = Intrinsic("(int)blockIdx.x", int32)
block_size = Intrinsic("(int)blockDim.x", int32)
block_count = Intrinsic("(int)gridDim.x", int32)
lane_index = Intrinsic("(int)(threadIdx.x % 32)", int32)
warp_index = Intrinsic("(int)(threadIdx.x / 32)", int32)  # within the block
global_index = Intrinsic("((long long)blockIdx.x * blockDim.x + threadIdx.x)", int64)

# Only these two order memory. A shuffle or a ballot does not.
sync_threads = Intrinsic("__syncthreads()")
sync_warp = Intrinsic("__syncwarp()")
# Other blocks see what this thread did before the fence no later than what it does after.
thread_fence = Intrinsic("__threadfence()")

# (value, lane), (value, distance) and (value, bits). A lane with no source keeps its own value.
shuffle = Intrinsic("__shfl_sync(~0u, {}, {})", "same", _NUMBERS)
shuffle_up = Intrinsic("__shfl_up_sync(~0u, {}, {})", "same", _NUMBERS)
shuffle_down = Intrinsic("__shfl_down_sync(~0u, {}, {})", "same", _NUMBERS)
shuffle_xor = Intrinsic("__shfl_xor_sync(~0u, {}, {})", "same", _NUMBERS)
ballot = Intrinsic("__ballot_sync(~0u, {})", uint32, ("bool",))  # bit i is lane i's condition

popcount = Intrinsic("popcount({})", int32, _INTEGERS)
find_first_set = Intrinsic("find_first_set({})", int32, _INTEGERS)  # the lowest bit is 1; no bit is 0

atomic_add = Atomic("atomicAdd(as_unsigned({}), {})", "same", _NUMBERS)
atomic_min = Atomic("atomicMin({}, {})", "same", _INTEGERS)

shared_array = Allocation("shared_array")  # (dtype, constant length), one for the block
local_array = Allocation("local_array")  # (dtype, constant length), one for each thread
dynamic_shared = Allocation("dynamic_shared")  # (dtype, byte offset, length), within `shared_bytes`
