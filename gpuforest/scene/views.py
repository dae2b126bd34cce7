"""Cubes that are worked out from others a window at a time: a crop, other bands, several scenes as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from gpuforest.runtime.device import Device
from gpuforest.scene.tiles import TILE, TileReader, Window
from gpuforest.scene.values import Cube


class CubeView:
    """A cube on the host, with NaN for no data. It holds no values of its own."""

    ndim = 3
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)  # holds the values of any window, which may come in a smaller type
    fill_rule: object = True  # as for a cube in a file: any fill is NaN already

    def read(self, window: Window) -> np.ndarray:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> np.ndarray:
        window, bands = split_key(key, self.shape)
        if 0 in window.shape:
            return np.empty((*window.shape, self.shape[2]), self.dtype)[:, :, bands]
        return self.read(window)[:, :, bands]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


def split_key(key: Any, shape: tuple[int, ...]) -> tuple[Window, Any]:
    """The window and the bands that `[rows, cols, bands]` asks for."""
    parts = list(key) if isinstance(key, tuple) else [key]
    for place, part in enumerate(parts):
        if part is Ellipsis:
            parts[place : place + 1] = [slice(None)] * (4 - len(parts))
            break
    rows, cols, bands, *more = parts + [slice(None)] * (3 - len(parts))
    if more or not all(isinstance(part, slice) and part.step in (None, 1) for part in (rows, cols)):
        raise IndexError(f"rows and columns take plain slices, as in [10:50, 20:80], got {key!r}")
    down, across = range(*rows.indices(shape[0])), range(*cols.indices(shape[1]))
    return Window(down.start, across.start, down.start + len(down), across.start + len(across)), bands


class Cropped(CubeView):
    """A window of a cube in a file, with some of its bands."""

    def __init__(self, cube: Cube, window: Window, bands: np.ndarray) -> None:
        self._cube, self._corner, self._bands = cube, window, bands
        self.fill_rule = getattr(cube, "fill_rule", None)
        self.shape, self.dtype = (*window.shape, len(bands)), getattr(cube, "dtype", self.dtype)

    def read(self, window: Window) -> np.ndarray:
        return self._cube[moved(window, self._corner.top, self._corner.left).slices].take(self._bands, axis=2)


class OtherBands(CubeView):
    """Bands made from a cube's own: those with these numbers, means with (new, old) weights, or all."""

    def __init__(self, cube: Cube, bands: "np.ndarray | scipy.sparse.csr_array | None") -> None:
        self._reader, self._bands = TileReader(cube, Device()), bands
        self.shape = (*cube.shape[:2], cube.shape[2] if bands is None else bands.shape[0])
        self.dtype = np.result_type(getattr(cube, "dtype", np.float32), np.float32)

    def read(self, window: Window) -> np.ndarray:
        strips = [self._made(values) for _, values in self._reader.strips(window)]
        return strips[0] if len(strips) == 1 else np.concatenate(strips)

    def _made(self, old: np.ndarray) -> np.ndarray:
        """Whole numbers stay as they are if they can, which takes half the memory."""
        if self._bands is None:
            return old
        if isinstance(self._bands, np.ndarray):
            return old.take(self._bands, axis=2)
        # A sparse product sums in one order for any window, and skips the NaN of unused bands.
        new = self._bands @ old.reshape(-1, old.shape[2]).T
        return new.T.astype(self.dtype, order="C").reshape(*old.shape[:2], -1)


class Mosaic(CubeView):
    """Cubes with the same bands, one below the other. Each lies in one of `windows`.

    At least a tile of no data lies between them, which is further than any context reaches.
    """

    def __init__(self, cubes: Sequence[Cube]) -> None:
        self.parts = tuple(OtherBands(cube, None) for cube in cubes)
        self.windows: tuple[Window, ...] = ()
        top = 0
        for cube in cubes:
            self.windows += (Window(top, 0, top + cube.shape[0], cube.shape[1]),)
            top += (-(-cube.shape[0] // TILE) + 1) * TILE
        self.shape = (self.windows[-1].bottom, max(cube.shape[1] for cube in cubes), cubes[0].shape[2])
        self.dtype = np.result_type(*{part.dtype for part in self.parts})

    def read(self, window: Window) -> np.ndarray:
        values = None
        for part, place in zip(self.parts, self.windows, strict=True):
            shared = Window(*map(max, window[:2], place[:2]), *map(min, window[2:], place[2:]))
            if shared == window:
                return part.read(window.inside(place))
            if min(shared.shape) > 0:
                values = self._blank(window) if values is None else values
                values[shared.inside(window).slices] = part.read(shared.inside(place))
        return self._blank(window) if values is None else values

    def _blank(self, window: Window) -> np.ndarray:
        return np.full((*window.shape, self.shape[2]), np.nan, self.dtype)


def moved(window: Window, down: int, right: int) -> Window:
    return Window(window.top + down, window.left + right, window.bottom + down, window.right + right)
