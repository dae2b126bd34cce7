"""Stored values, a window at a time. Any thread may read a source, and so may a forked or pickled copy."""

import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from math import prod
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import rasterio
from rasterio.windows import Window

from gpuforest.io.gdal import gdal_call

T = TypeVar("T")
Part = tuple[slice, ...]

_MAPPED_BYTES = 96 << 20
_HUGE_PAGE = 2 << 20


@dataclass(eq=False)
class Source(ABC):
    shape: tuple[int, ...]  # rows, cols, bands
    dtype: np.dtype

    @abstractmethod
    def read(self, rows: slice, cols: slice) -> np.ndarray:
        """(rows, cols, bands) in any memory layout and byte order. The slices lie inside the shape."""

    def read_bands(self, rows: slice, cols: slice, bands: slice) -> np.ndarray:
        return self.read(rows, cols)[:, :, bands]

    def read_pixels(self, rows: slice, cols: slice, room: np.ndarray) -> np.ndarray:
        """As `read`, with each pixel's bands side by side: in `room`, which has this dtype, if need be.

        It may compile code, which only a big cube repays.
        """
        stored = self.read(rows, cols)
        return stored if stored.strides[2] == stored.itemsize else _copied(stored, room)

    @property
    def block(self) -> tuple[int, ...] | None:
        """The rows, columns and bands that are unpacked together. None where nothing is packed."""
        return None

    def per_process(self, make: Callable[[], T]) -> T:
        """What `make` gave in this process. A forked child would share its parent's place in an open file."""
        made = vars(self).setdefault("_made", {})
        if os.getpid() not in made:
            made.setdefault(os.getpid(), make())  # if threads race, all take the first
        return made[os.getpid()]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(eq=False)
class RawSource(Source):
    """An uncompressed array in a file. `strides` are the bytes between rows, columns and bands."""

    path: Path
    offset: int
    strides: tuple[int, ...]

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        with self.path.open("rb", buffering=0) as file:
            return self.read_from(file, rows, cols)

    def read_pixels(self, rows: slice, cols: slice, room: np.ndarray) -> np.ndarray:
        with self.path.open("rb", buffering=0) as file:
            for part, stored in self._mapped(file, rows, cols):
                _copied(stored, room[part])
        return room

    def read_from(self, file: IO[bytes], rows: slice, cols: slice) -> np.ndarray:
        order = np.argsort(np.negative(self.strides), kind="stable")
        shape = np.array([rows.stop - rows.start, cols.stop - cols.start, self.shape[2]])
        window = np.empty(shape[order], self.dtype).transpose(np.argsort(order))
        for part, stored in self._mapped(file, rows, cols):
            window[part] = stored
        return window

    def _mapped(self, file: IO[bytes], rows: slice, cols: slice) -> Iterator[tuple[Part, np.ndarray]]:
        """Mapped pages count as the process's memory, so the file is mapped afresh for each few planes."""
        outer, middle, _ = sorted(range(3), key=lambda axis: -self.strides[axis])
        sizes = rows.stop - rows.start, cols.stop - cols.start, self.shape[2]
        plane = min(sizes[middle] * self.strides[middle] + _HUGE_PAGE, self.strides[outer])
        step = max(_MAPPED_BYTES // plane, 1)
        step = step // 8 * 8 or step  # bands are transposed in eights
        for start in range(0, sizes[outer], step):
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            try:
                stored = np.ndarray(self.shape, self.dtype, mapped, self.offset, self.strides)
            except ValueError:
                raise OSError(f"{self.path} is truncated: it has only {len(mapped):,} bytes") from None
            part = (*[slice(None)] * outer, slice(start, start + step))
            yield part, stored[rows, cols][part]


def _copied(stored: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    if stored.strides[2] == stored.itemsize or stored.dtype != pixels.dtype:
        pixels[:] = stored
    else:
        from gpuforest.kernels.transposing import copy_to_pixels

        copy_to_pixels(stored, pixels)
    return pixels


def strides_of(shape: Sequence[int], dtype: np.dtype, axes: Sequence[int]) -> tuple[int, ...]:
    """Of an array without gaps. `axes` orders rows (0), columns (1) and bands (2), outermost first."""
    inside = (axes[axes.index(axis) + 1 :] for axis in range(len(shape)))
    return tuple(dtype.itemsize * prod(shape[axis] for axis in others) for others in inside)


@dataclass(eq=False)
class GdalSource(Source):
    """Whatever GDAL opens under `name`. Pixels are NaN under its mask, or where the band `alpha` is 0."""

    name: str
    packed_in: tuple[int, ...]
    masked: bool = False
    alpha: int | None = None  # from 1

    @property
    def block(self) -> tuple[int, ...]:
        return self.packed_in

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        return self.read_bands(rows, cols, slice(None))

    def read_bands(self, rows: slice, cols: slice, bands: slice) -> np.ndarray:
        window = Window.from_slices(rows, cols)
        with gdal_call(f"{self.name} is truncated or damaged"):
            # It stays open, so that a block is decompressed once for many strips.
            dataset = self.per_process(lambda: rasterio.open(self.name))
            indexes = dataset.indexes[bands]
            if len(set(dataset.dtypes)) == 1:
                values = dataset.read(indexes, window=window, out_dtype=self.dtype)
            else:
                values = np.stack([dataset.read(k, window=window, out_dtype=self.dtype) for k in indexes])
            if self.masked:
                values[:, dataset.read_masks(1, window=window) == 0] = np.nan
            if self.alpha:
                values[:, dataset.read(self.alpha, window=window) == 0] = np.nan
        return values.transpose(1, 2, 0)


@dataclass(eq=False)
class StackSource(Source):
    """The bands of several sources, one after another, or else in `order`."""

    parts: tuple[Source, ...]
    order: np.ndarray | None = None

    @classmethod
    def of(cls, parts: Sequence[Source], order: np.ndarray | None = None) -> "StackSource":
        shape = (*parts[0].shape[:2], sum(part.shape[2] for part in parts))
        return cls(shape, np.result_type(*{part.dtype for part in parts}), tuple(parts), order)

    @property
    def block(self) -> tuple[int, ...] | None:
        blocks = [part.block for part in self.parts if part.block]
        return tuple(np.max(blocks, axis=0).tolist()) if blocks else None

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        return self.read_bands(rows, cols, slice(0, self.shape[2]))

    def read_bands(self, rows: slice, cols: slice, bands: slice) -> np.ndarray:
        planes = np.empty([part.stop - part.start for part in (bands, rows, cols)], self.dtype)
        places = (np.arange(self.shape[2]) if self.order is None else np.argsort(self.order)) - bands.start
        for part in self.parts:
            own, places = places[: part.shape[2]], places[part.shape[2] :]
            wanted = np.flatnonzero((own >= 0) & (own < len(planes)))
            if len(wanted):
                values = part.read(rows, cols).transpose(2, 0, 1)
                planes[own[wanted]] = values if len(wanted) == len(own) else values[wanted]
        return planes.transpose(1, 2, 0)


@dataclass(eq=False)
class LimitedSource(Source):
    """A source with NaN for values that are below `low`, above `high` or among `missing`."""

    stored: Source
    low: float
    high: float
    missing: tuple[float, ...]

    @property
    def block(self) -> tuple[int, ...] | None:
        return self.stored.block

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        return self.read_bands(rows, cols, slice(0, self.shape[2]))

    def read_bands(self, rows: slice, cols: slice, bands: slice) -> np.ndarray:
        values = self.stored.read_bands(rows, cols, bands).astype(self.dtype)
        is_missing = (values < self.low) | (values > self.high)
        for value in self.missing:
            is_missing |= values == value
        np.copyto(values, np.nan, where=is_missing)
        return values


@dataclass(eq=False)
class FlippedSource(Source):
    """A source whose rows are stored from the bottom up."""

    stored: Source

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        return self.stored.read(slice(self.shape[0] - rows.stop, self.shape[0] - rows.start), cols)[::-1]


@dataclass(eq=False)
class LookupSource(Source):
    """A swath on a map grid. The tables give each pixel's row and column in the swath, or -1 for none."""

    swath: Source
    swath_rows: np.ndarray
    swath_cols: np.ndarray

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        downs, acrosses = self.swath_rows[rows, cols], self.swath_cols[rows, cols]
        values = np.full((*downs.shape, self.shape[2]), np.nan, self.dtype)
        # The swath lies at an angle, so the box around a long strip would hold most of it. Squares do not.
        side = int(np.clip(len(downs), 32, 128))
        for top in range(0, downs.shape[0], side):
            for left in range(0, downs.shape[1], side):
                square = np.s_[top : top + side, left : left + side]
                inside = downs[square] >= 0
                if inside.any():
                    down, across = downs[square][inside], acrosses[square][inside]
                    box = (slice(int(each.min()), int(each.max()) + 1) for each in (down, across))
                    values[square][inside] = self.swath.read(*box)[down - down.min(), across - across.min()]
        return values
