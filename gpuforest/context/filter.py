"""An edge-preserving filter with a bounded reach: the domain transform's normalised convolution.

After Gastal and Oliveira, ACM Transactions on Graphics 30(4), 2011. Along a row or a column, the step
from a pixel to the next has a length: one pixel, plus more the stronger the edge between them. A pass
gives each pixel the mean of all within a radius by that measure. No step crosses missing data.

Values, lengths and sums are whole numbers, so a tile gives exactly what the whole scene does, and a
GPU what a CPU does, though each has its own way to the sums.
"""

from typing import NamedTuple

from numpy import int16, int32, int64

from gpuforest.context import filter_cpu
from gpuforest.context.filter_rules import PIXEL, EdgeJob, Lines, PassJob
from gpuforest.kernels.lanes import LANES
from gpuforest.runtime.device import Array, Device
from gpuforest.scene.tiles import Window

_N_ROUNDS = 3


class Scale(NamedTuple):
    radius: int  # pixels, in the first round; each later round halves it
    edge_cost: int  # pixels added to a step for each typical difference above the floor

    @property
    def reach(self) -> int:
        """No pixel more rows or columns away than this has any effect."""
        return self.reach_from(0)

    def reach_from(self, round_: int) -> int:
        return sum(self.radius >> each for each in range(round_, _N_ROUNDS))


def pitch_for(n_channels: int) -> int:
    """The channels that an image must have to be smoothed: both devices take several at once."""
    return -(-n_channels // LANES) * LANES


def find_edges(image: Array, valid: Array, weights: Array, part: Window, device: Device) -> Array:
    """int16 (2, rows, cols): within `part`, the edge to each pixel's right, and the one below it.

    `image` is int16 (rows, cols, channels). `weights` scale its first channels so that a typical
    difference between neighbours has length 1.
    """
    edges = device.xp.empty((2, *valid.shape), int16)
    values, has_data, across, down = (_from(part, each) for each in (image, valid, edges[0], edges[1]))
    job = EdgeJob(_lines(image, part, 0), values, has_data, weights, across, down)
    if device.is_gpu:
        from gpuforest.context.filter_cuda import launch_edges

        launch_edges(job)
    else:
        filter_cpu.measure(job, device)
    return edges


def smooth(image: Array, edges: Array, scale: Scale, wanted: Window, device: Device, out: Array) -> None:
    """Fill the `wanted` part of `out` from an int16 (rows, cols, channels) image of its kind.

    A pass covers only what later ones still see of it. The rest of `out` is left in any state.
    """
    source, between = image, device.xp.empty_like(out) if device.is_gpu else out  # a CPU works in place
    for each in range(_N_ROUNDS):
        radius, part = int32(scale.radius * PIXEL >> each), wanted.grown(scale.reach_from(each), image.shape)
        for axis, target in enumerate((between, out)):
            values, steps, means = (_from(part, own) for own in (source, edges[axis], target))
            job = PassJob(_lines(image, part, axis), values, steps, radius, int32(scale.edge_cost), means)
            if device.is_gpu:
                from gpuforest.context.filter_cuda import launch_pass

                launch_pass(job)
            else:
                filter_cpu.average(job, device)
            later = wanted.grown(scale.reach_from(each + 1), image.shape)
            source, part = target, part._replace(left=later.left, right=later.right)


def _from(part: Window, image: Array) -> Array:
    """The image's values in a row, from the corner of this part on."""
    return image.reshape(-1, *image.shape[2:])[part.top * image.shape[1] + part.left :].ravel()


def _lines(image: Array, part: Window, axis: int) -> Lines:
    """The part's rows for axis 0, and else its columns."""
    (rows, cols), (width, channels) = map(int64, part.shape), map(int64, image.shape[1:])
    return (
        Lines(cols, rows, int64(1), width, channels) if axis else Lines(rows, cols, width, int64(1), channels)
    )
