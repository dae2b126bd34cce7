"""What ContextForest works out for each single pixel. Both devices run these rules."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32, int64, uint64

from gpuforest.context.rows import Rows, places_of
from gpuforest.kernels.cpu import Number, entry, rule
from gpuforest.kernels.each import for_each
from gpuforest.runtime.device import Array, Device

_ROOTS = 6  # square roots in a logarithm


class Shading(NamedTuple):
    n_shapes: Number  # the last channels, which are divided by the brightness
    n_quiet: Number  # the first of those, which damp it
    damping: Number
    least: Number
    logarithm: Number  # whether the first channel is the logarithm of the brightness

    @classmethod
    def of(cls, n_shapes: int, n_quiet: int, damping: float, least: float, logarithm: bool) -> "Shading":
        share = float32(damping / max(n_quiet, 1))
        return cls(int64(n_shapes), int64(n_quiet), share, float32(least), int64(logarithm))


class ChannelJob(NamedTuple):
    projected: Array  # float32: for each pixel, its channels and its brightness less 1
    n_channels: Number
    shading: Shading
    unit: Number
    channels: Array  # int16
    pitch: Number  # from one pixel's to the next's
    valid: Array


class RowJob(NamedTuple):
    layers: Array  # int16 (layers, rows, cols, channels)
    n_layers: Number
    n_cols: Number
    n_channels: Number
    pitch: Number
    valid: Array
    detailed: Array  # int64: the channels whose differences are taken
    cells: Array  # int64
    table: Array


class ScaleJob(NamedTuple):
    values: Array  # int16
    starts: Array  # int64, for each row
    columns: Array  # int64: their offsets
    centre: Array  # float32
    scale: Array
    limit: Number
    out: Array  # float32
    out_width: Number


def to_channels(
    projected: Array, shading: Shading, unit: int, out: Array, valid: Array, device: Device
) -> None:
    """Fill an int16 image and its mask. It gets 0 where there is no data, and in any spare channels."""
    n_channels, pitch = int64(projected.shape[2] - 1), int64(out.shape[2])
    job = ChannelJob(projected.ravel(), n_channels, shading, float32(unit), out.ravel(), pitch, valid.ravel())
    for_each(_convert, _convert_span, job, valid.size, device)


def gather_rows(
    layers: Array, n_channels: int, valid: Array, detailed: Array, cells: Array, device: Device
) -> Array:
    """A row for each cell: its channels in every layer, and then three differences in the first one.

    Those are halves of: the pixel less its four neighbours' mean, upper less lower, and left less right.
    They show what the sensor's blur, or labels that lie a little off, have mixed into a pixel.
    """
    n_layers, _, n_cols, pitch = map(int64, layers.shape)
    table = device.xp.empty((len(cells), int(n_layers * n_channels) + 3 * len(detailed)), int16)
    job = RowJob(
        layers.ravel(),
        n_layers,
        n_cols,
        int64(n_channels),
        pitch,
        valid.ravel(),
        detailed,
        cells,
        table.ravel(),
    )
    for_each(_gather, _gather_span, job, len(cells), device)
    return table


def whole_columns(
    table: Rows,
    columns: Array,
    centre: Array | float,
    scale: Array | float,
    limit: int,
    device: Device,
    spare: int = 0,
) -> Array:
    """Columns of an int16 table, centred, scaled, cut to ± `limit` and rounded, as float32.

    The `spare` columns after them are left unset.
    """
    xp, out = device.xp, device.xp.empty((len(table), len(columns) + spare), float32)
    centres, scales = (
        xp.full(len(columns), each, float32) if isinstance(each, float | int) else each
        for each in (centre, scale)
    )
    places = places_of(table, columns)
    job = ScaleJob(*places, centres, scales, float32(limit), out.ravel(), int64(out.shape[1]))
    for_each(_scale, _scale_span, job, len(table), device)
    return out


@rule
def _convert(job: ChannelJob, pixel: Number, lane: Number, n_lanes: Number) -> None:
    n, shading = job.n_channels, job.shading
    values, out = (
        job.projected[pixel * (n + 1) : (pixel + 1) * (n + 1)],
        job.channels[pixel * job.pitch : (pixel + 1) * job.pitch],
    )
    has_data = values[0] == values[0]
    if lane == 0:
        job.valid[pixel] = has_data
    for channel in range(lane + n * int64(has_data), job.pitch, n_lanes):
        out[uint64(channel)] = int16(0)
    if not has_data:
        return
    first, square = n - shading.n_shapes, float32(0)
    for channel in range(first, first + shading.n_quiet):
        square += values[uint64(channel)] * values[uint64(channel)]
    brightness = max(values[uint64(n)] + float32(1), shading.least)
    brightness = np.sqrt(brightness * brightness + shading.damping * square)
    for channel in range(lane, n, n_lanes):
        divisor = brightness if channel >= first else float32(1)
        out[uint64(channel)] = _whole(values[uint64(channel)] * job.unit / divisor)
    if shading.logarithm != 0 and lane == 0:
        out[0] = _whole(_logarithm(brightness) * job.unit)


@rule
def _whole(value: Number) -> Number:
    most = value if value < float32(32767) else float32(32767)  # NaN too, from values past float32
    return int16(int32(np.rint(max(most, float32(-32767)))))


@rule
def _logarithm(value: Number) -> Number:
    """Within 1% over int16's range, from operations that round alike on both devices."""
    root = float32(value)
    for _ in range(_ROOTS):
        root = np.sqrt(root)
    return (root - float32(1) / root) * float32(1 << (_ROOTS - 1))


@rule
def _beside(job: RowJob, cell: Number, step: Number, inside: Number) -> Number:
    """Where a neighbour's channels start. A missing neighbour counts as the pixel itself."""
    return (cell + step if inside and job.valid[uint64(cell + step)] else cell) * job.pitch


@rule
def _gather(job: RowJob, row: Number, lane: Number, n_lanes: Number) -> None:
    image, n, n_detailed, cell = job.layers, job.n_channels, int64(len(job.detailed)), job.cells[uint64(row)]
    width, here = job.n_layers * n + 3 * n_detailed, cell * job.pitch
    out = job.table[row * width : (row + 1) * width]
    for layer in range(job.n_layers):
        source = layer * len(job.valid) * job.pitch + here
        for channel in range(lane, n, n_lanes):
            out[uint64(layer * n + channel)] = image[uint64(source + channel)]
    up = _beside(job, cell, -job.n_cols, cell >= job.n_cols)
    down = _beside(job, cell, job.n_cols, cell + job.n_cols < len(job.valid))
    west = _beside(job, cell, int64(-1), cell % job.n_cols > 0)
    east = _beside(job, cell, int64(1), cell % job.n_cols + 1 < job.n_cols)
    for k in range(lane, n_detailed, n_lanes):
        own, at = job.detailed[uint64(k)], job.n_layers * n + k
        above, below = int32(image[uint64(up + own)]), int32(image[uint64(down + own)])
        left, right = int32(image[uint64(west + own)]), int32(image[uint64(east + own)])
        out[uint64(at)] = int16((4 * int32(image[uint64(here + own)]) - above - below - left - right) >> 3)
        out[uint64(at + n_detailed)] = int16((above - below) >> 1)
        out[uint64(at + 2 * n_detailed)] = int16((left - right) >> 1)


@rule
def _scale(job: ScaleJob, row: Number, lane: Number, n_lanes: Number) -> None:
    n, start = int64(len(job.columns)), job.starts[uint64(row)]
    out = job.out[row * job.out_width : row * job.out_width + n]
    for k in range(lane, n, n_lanes):  # apart, so that a CPU can do the rest eight at a time
        out[uint64(k)] = float32(job.values[uint64(start + job.columns[uint64(k)])])
    for k in range(lane, n, n_lanes):
        value = (out[uint64(k)] - job.centre[uint64(k)]) * job.scale[uint64(k)]
        out[uint64(k)] = np.rint(min(max(value, -job.limit), job.limit))


@rule
def similarity(product: Number, square: Number, offset: Number, peak: Number) -> Number:
    """Of a row and an anchor, from -2 × their dot product, the row's square and the anchor's offset."""
    return np.rint(peak / (product + square + offset))


@entry
def _convert_span(job: ChannelJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        _convert(job, item, 0, 1)


@entry
def _gather_span(job: RowJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        _gather(job, item, int64(0), int64(1))


@entry
def _scale_span(job: ScaleJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        _scale(job, item, 0, 1)
