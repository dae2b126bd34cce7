"""Reading a cube a tile at a time, onto the device that works on it."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuforest.runtime.device import Array, Device, is_cupy
from gpuforest.runtime.threads import ahead, spans
from gpuforest.runtime.uploads import COPYING_THREADS, Staged, staged, upload
from gpuforest.scene.no_data import FillRule
from gpuforest.scene.sampling import masked_as_nan
from gpuforest.scene.values import Cube

TILE = 512
_STRIP_VALUES = {"cpu": 1 << 23, "gpu": 1 << 25}
_RESIDENT_VALUES = 1 << 26  # a scene up to this size goes to a GPU whole, and once, if there is room
_STAGED_BYTES = 32 << 20  # in a strip that is read ahead. Each thread holds two.
_DECODING_COPIES = 8  # of a file's values, which a card may hold at once while it decodes them


class Window(NamedTuple):
    """Rows top..bottom and columns left..right of a scene."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, reach: int, shape: tuple[int, ...]) -> "Window":
        """This window and all that lies within `reach` of it, in a scene of this shape."""
        top, left = max(self.top - reach, 0), max(self.left - reach, 0)
        return Window(top, left, min(self.bottom + reach, shape[0]), min(self.right + reach, shape[1]))

    def inside(self, outer: "Window") -> "Window":
        """This window, counted from the corner of `outer`."""
        return Window(
            self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left
        )


def tiles(shape: tuple[int, ...], size: int = TILE) -> list[Window]:
    """Square windows that cover a scene, row by row."""
    columns = spans(shape[1], size)
    return [
        Window(top, left, bottom, right) for top, bottom in spans(shape[0], size) for left, right in columns
    ]


def pixels_by_tile(
    rows: np.ndarray, cols: np.ndarray, size: int = TILE
) -> Iterator[tuple[Window, np.ndarray]]:
    """For each tile that holds any of these pixels: the box around them, and their indices."""
    tile = rows // size * (cols.max() // size + 1) + cols // size
    order = np.argsort(tile, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(tile[order])) + 1):
        top, left, bottom, right = rows[own].min(), cols[own].min(), rows[own].max() + 1, cols[own].max() + 1
        yield Window(int(top), int(left), int(bottom), int(right)), own


class TileReader:
    """Windows of a cube as arrays on a device, with NaN for no data. `whole`: all of it will be read."""

    def __init__(self, cube: Cube, device: Device, whole: bool = True) -> None:
        self.shape = tuple(cube.shape)
        self.device = device
        self._cube: Any = cube
        # A cube in a file applies the rule itself, to the values as they are stored.
        self._fill = None if getattr(cube, "fill_rule", None) else FillRule.of(cube)
        self._strip_values = _STRIP_VALUES["gpu" if device.is_gpu else "cpu"]
        self._planned: deque[Window] = deque()
        self._staged: Iterator[Staged] = iter(())
        self._card_decodes = False
        if not device.is_gpu:
            return
        size, budget = int(np.prod(self.shape)), device.budget()
        if getattr(cube, "suits_a_card", False):
            self._card_decodes = _DECODING_COPIES * self._itemsize * min(size, _RESIDENT_VALUES) <= budget
        # Looking for fill on a card means waiting for it, so that is done once and not for every strip.
        if whole and size <= min(_RESIDENT_VALUES, budget // 16):
            self._cube = self._read(Window(0, 0, *self.shape[:2]))
            self._fill, self._card_decodes = None, False
        elif self._fill and isinstance(cube, device.xp.ndarray) and cube.flags.c_contiguous:
            self._fill = None if self._fill.find(cube) is None else self._fill

    def strips(self, window: Window, gaps: bool = False) -> Iterator[tuple[Window, Array]]:
        """A window's (rows, cols, bands) values, a few rows at a time. With `gaps`, rows may lie apart."""
        return ((strip, self._read(strip, gaps)) for strip in self._strips_of(window))

    @contextmanager
    def reading_ahead(self, windows: Iterable[Window]) -> Iterator[None]:
        """Let threads read these windows into pinned memory, a few strips before a GPU asks for them.

        One thread at a time may ask. Other windows can still be read, and planned ones passed over.
        """
        if not self.device.is_gpu or is_cupy(self._cube):
            yield
            return
        usual, alone = self._strip_values, self.device.alone
        self._strip_values = min(usual, _STAGED_BYTES // self._itemsize)
        self._planned.extend(strip for window in windows for strip in self._strips_of(window))
        self._staged = strips = ahead(
            lambda strip: staged(self._fetch(strip), alone),
            list(self._planned),
            min(self.device.n_threads, COPYING_THREADS),
        )
        try:
            yield
        finally:
            self._planned.clear()
            self._strip_values = usual
            strips.close()

    def spectra(self, rows: np.ndarray, cols: np.ndarray) -> Array:
        """float32 (pixels, bands). Only the boxes around the pixels are read."""
        put, spectra = self.device.put, self.device.xp.empty((len(rows), self.shape[2]), np.float32)
        for box, in_box in pixels_by_tile(rows, cols):
            for strip, values in self.strips(box):
                own = in_box[(rows[in_box] >= strip.top) & (rows[in_box] < strip.bottom)]
                spectra[put(own)] = values[put((rows[own] - strip.top, cols[own] - strip.left))]
        return spectra

    @property
    def _itemsize(self) -> int:
        return np.dtype(getattr(self._cube, "dtype", np.float32)).itemsize

    def _strips_of(self, window: Window) -> list[Window]:
        height, width = window.shape
        rows = spans(height, max(self._strip_values // (width * self.shape[2]), 1))
        return [window._replace(top=window.top + start, bottom=window.top + stop) for start, stop in rows]

    def _read(self, strip: Window, gaps: bool = False) -> Array:
        ready = self._ready(strip)
        if ready is None:
            values = upload(self._fetch(strip), self.device)
        else:
            self.device.synchronize()  # or queued copies could hold a whole tile in pinned memory
            values = ready.sent(self.device)
        if self._card_decodes:
            values = self._cube.decoded(values)
        if gaps and values[0].flags.c_contiguous and values.strides[0] >= values[0].nbytes:
            return values
        # One memory order, so that sums round alike however the cube was stored.
        return self.device.xp.ascontiguousarray(values)

    def _ready(self, strip: Window) -> Staged | None:
        for ready in self._staged if strip in self._planned else ():
            if self._planned.popleft() == strip:
                return ready
        return None

    def _fetch(self, strip: Window) -> Array:
        """The part of reading that is done where the cube is."""
        values = self._cube.stored(*strip.slices) if self._card_decodes else self._cube[strip.slices]
        if not is_cupy(values):
            values = masked_as_nan(values)
            is_long = values.dtype.itemsize > 8  # no compiled code takes long doubles
            values = np.asarray(values, np.float64 if is_long else values.dtype.newbyteorder("="))
        # Before any upload, so that the host need not wait.
        return values if self._fill is None else self._fill.blank(values)
