"""Reading a node's samples a run at a time, so that a thread waits for several reads at once."""

from typing import NamedTuple

from numpy import int32

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array
from gpuforest.trees.bags import row_of
from gpuforest.trees.cuda.teams import Team, member, team_size
from gpuforest.trees.views import View, read

PER_LANE = 4
RUN = PER_LANE * cuda.WARP  # consecutive samples that one warp holds


class Run(NamedTuple):
    """A lane's part of a run, in local arrays."""

    samples: Array
    values: Array


def run_of(team: Team) -> Number:
    """Where this warp's run lies in its team's stride."""
    return member(team) // cuda.WARP * RUN


def stride(team: Team) -> Number:
    return team_size(team) * PER_LANE


def place_in(start: Number, k: Number) -> Number:
    """Of this lane's k-th sample in the run from `start`."""
    return start + k * cuda.WARP + cuda.lane_index()


def fetch(view: View, offset: Number, samples: Array, start: Number, run: Run) -> None:
    """The run from `start`, and one feature's bins. Past the end, the last sample repeats."""
    for k in range(PER_LANE):
        run.samples[k] = samples[min(place_in(start, k), int32(len(samples)) - 1)]
    # The branches are alike, but in each the compiler knows the kind of view, and so overlaps the reads.
    if len(view.mix) > 0 and len(view.sample_offsets) > 0:  # noqa: SIM114
        _read_values(view, offset, run)
    elif len(view.mix) == 0 and len(view.sample_offsets) == 0:
        _read_values(view, offset, run)
    else:
        _read_values(view, offset, run)


def _read_values(view: View, offset: Number, run: Run) -> None:
    for k in range(PER_LANE):
        run.values[k] = read(view, row_of(run.samples[k]), offset)
