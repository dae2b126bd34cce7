"""Mapping tile after tile, so that reading, computing and the caller's writing overlap on either device."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from heapq import heapreplace
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from gpuforest.runtime.batches import one_blas_thread
from gpuforest.runtime.device import Array, Device
from gpuforest.runtime.threads import ahead
from gpuforest.scene import Cube
from gpuforest.scene.tiles import TileReader, Window
from gpuforest.stages.novelty import Novelty

_SHARED_GAIN = 0.8  # n threads that share a tile are about n to this power times as quick as one
_MOST_CLASSES = 64  # with more, a tile's scores are too large to hold for every thread
_BYTES_PER_PIXEL = 1000  # of a tile, its margin and its results, but for the class scores


class SceneModel(Protocol):
    @property
    def margin(self) -> int:
        """How many rows and columns around a tile `score_tile` reads."""

    def score_tile(
        self, reader: TileReader, tile: Window, n_classes: int, exact: bool
    ) -> tuple[Array, Array]:
        """The tile's (rows, cols) mask of valid pixels, and their float32 class probabilities.

        With `exact=False` voting may stop early: the likeliest class is right, and the shares are not.
        """


class MappedTile(NamedTuple):
    window: Window
    classes: Array  # (rows, cols) of the user's ids; 0 where there is no data
    probabilities: Array | None  # float32 (rows, cols, classes); all 0 where there is no data
    novelty: Array | None = None  # float32 (rows, cols); NaN where there is no data


class TileJob(NamedTuple):
    model: SceneModel
    ids: Array  # the user's id for each class
    probabilities: bool
    novelty: Novelty | None

    def reads(self, window: Window, shape: tuple[int, ...]) -> list[Window]:
        """What `map` asks of its reader, if memory does not run out."""
        return [window.grown(self.model.margin, shape)] + [window] * (self.novelty is not None)

    def map(self, reader: TileReader, window: Window) -> MappedTile:
        """Running out of memory halves the rows that are mapped at a time."""
        xp, ids = reader.device.xp, self.ids
        classes = xp.zeros(window.shape, ids.dtype)
        layers = xp.zeros((*window.shape, len(ids)), np.float32) if self.probabilities else None
        top, height = 0, len(classes)
        while top < len(classes):
            rows = slice(top, min(top + height, len(classes)))
            part = window._replace(top=window.top + rows.start, bottom=window.top + rows.stop)
            try:
                valid, scores = self.model.score_tile(reader, part, len(ids), self.probabilities)
                _put(classes[rows], valid, ids[scores.argmax(axis=1)])
                if layers is not None:
                    _put(layers[rows], valid, scores)
                top = rows.stop
            except MemoryError:
                if (height := part.shape[0] // 2) == 0:
                    raise
        novelty = None if self.novelty is None else self.novelty.in_window(reader, window)
        return MappedTile(window, classes, layers, novelty)


def _put(image: Array, valid: Array, values: Array) -> None:
    if len(values) == valid.size:  # as is usual, and far quicker than going by the mask
        image[:] = values.reshape(image.shape)
    else:
        image[valid] = values


def map_windows(job: TileJob, cube: Cube, windows: Sequence[Window], device: Device) -> Iterator[MappedTile]:
    """The tiles in order. A CPU's threads each take whole tiles, and a GPU has one thread to feed it."""
    sizes = [prod(window.shape) for window in windows]
    with device.use():
        reader = TileReader(cube, device, whole=sum(sizes) >= prod(cube.shape[:2]))
        stream = device.xp.cuda.get_current_stream() if device.is_gpu else nullcontext()
    n_threads = _tile_threads(sizes, len(job.ids), device)
    if n_threads > 1:
        reader = copy(reader)
        limit = device.memory_limit and device.memory_limit // (2 * n_threads)  # half is for the tile itself
        reader.device = replace(device, n_threads=device.n_threads // n_threads, memory_limit=limit)

    def map_one(window: Window) -> MappedTile:
        with device.use():
            return job.map(reader, window)

    def map_apart(window: Window) -> MappedTile:
        with device.use(), stream:
            tile = job.map(reader, window)
            device.synchronize()  # the tile goes to another thread
            return tile

    with reader.reading_ahead(read for window in windows for read in job.reads(window, reader.shape)):
        if len(windows) == 1 or (device.n_threads == 1 and not device.is_gpu):
            yield from map(map_one, windows)
            return
        with device.use():
            device.synchronize()
        with one_blas_thread():  # the limit is the process's, so threads must not set and lift it in turn
            yield from ahead(map_apart, windows, n_threads)


def _tile_threads(sizes: list[int], n_classes: int, device: Device) -> int:
    """How many tiles to map at once. If that is fewer than the threads, several threads share each."""
    if device.is_gpu or not sizes or n_classes > _MOST_CLASSES:
        return 1
    each = max(sizes) * (_BYTES_PER_PIXEL + 16 * n_classes)
    most = min(device.n_threads, len(sizes), (device.memory_limit or each * len(sizes)) // each)

    def time_with(count: int) -> float:
        ends = [0] * count
        for size in sizes[-8 * most :]:  # the tiles before these share out evenly
            heapreplace(ends, ends[0] + size)
        return (sum(sizes[: -8 * most]) / count + max(ends)) / (device.n_threads // count) ** _SHARED_GAIN

    return min(range(1, most + 1), key=time_with, default=1)
