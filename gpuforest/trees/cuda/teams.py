"""What the threads that share a node work out together: a whole block for a large node, or else a warp."""

from typing import NamedTuple

from numpy import int32, uint32

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array

BLOCK = 256
WARPS = BLOCK // cuda.WARP
_WARPS_PER_MULTIPROCESSOR = 128  # several times what one holds, which evens out nodes of unlike sizes


class Team(NamedTuple):
    is_block: Number
    per_warp: Array  # the block's shared int32 scratch


def blocks_for_tasks(most_tasks: int) -> int:
    """Teams take task after task, so the host needs only an upper bound on their number."""
    return min(most_tasks, cuda.multiprocessor_count() * _WARPS_PER_MULTIPROCESSOR // WARPS)


def team_size(team: Team) -> Number:
    return BLOCK if team.is_block else cuda.WARP


def member(team: Team) -> Number:
    """This thread's place in its team."""
    return cuda.thread_index() if team.is_block else cuda.lane_index()


def team_index(team: Team) -> Number:
    return cuda.block_index() if team.is_block else cuda.block_index() * WARPS + cuda.warp_index()


def team_count(team: Team) -> Number:
    return cuda.block_count() if team.is_block else cuda.block_count() * WARPS


def sync(team: Team) -> None:
    if team.is_block:
        cuda.sync_threads()
    else:
        cuda.sync_warp()


def team_min(team: Team, value: Number) -> Number:
    least = warp_min(value)
    if team.is_block:
        if cuda.lane_index() == 0:
            team.per_warp[cuda.warp_index()] = least
        cuda.sync_threads()
        for warp in range(WARPS):
            least = min(least, team.per_warp[warp])
        cuda.sync_threads()
    return least


def count_where(team: Team, condition: Number) -> tuple[Number, Number]:
    """For how many members before this one the condition holds, and for how many in all."""
    lanes = cuda.ballot(condition)
    before, total = cuda.popcount(lanes & lanes_below()), cuda.popcount(lanes)
    if team.is_block:
        if cuda.lane_index() == 0:
            team.per_warp[cuda.warp_index()] = total
        cuda.sync_threads()
        total = int32(0)
        for warp in range(WARPS):
            before += team.per_warp[warp] if warp < cuda.warp_index() else 0
            total += team.per_warp[warp]
        cuda.sync_threads()
    return before, total


def lanes_below() -> Number:
    return (uint32(1) << uint32(cuda.lane_index())) - uint32(1)


def warp_min(value: Number) -> Number:
    for step in range(5):
        value = min(value, cuda.shuffle_xor(value, 1 << step))
    return value


def warp_running_sum(value: Number) -> Number:
    """The sum up to and including this lane."""
    for step in range(5):
        below = cuda.shuffle_up(value, 1 << step)
        if cuda.lane_index() >= 1 << step:
            value += below
    return value
