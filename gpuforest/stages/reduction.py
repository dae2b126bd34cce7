"""Fewer bands: streaming moments, the projections fitted from them, and their use.

Pixels stay on their device. Only the bands × bands covariance comes to the host, so that one
eigensolver serves both devices. Sums are as precise as float64, but a GPU does them in integers
wherever float32 holds the pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from gpuforest.runtime.batches import blas_threads, in_batches
from gpuforest.runtime.device import Array, Device, array_module, to_host
from gpuforest.runtime.threads import in_parallel, spans
from gpuforest.scene.tiles import TileReader, Window

_VALUES_PER_BATCH = {"cpu": 1 << 17, "gpu": 1 << 22}
_MANY_BANDS = 600
_DOUBLE_PRECISION = float(np.finfo(np.float64).eps)


class Moments:
    """The count, mean and covariance of all pixels added so far."""

    def __init__(self, n_threads: int = 1) -> None:
        self.n_threads = n_threads
        self._count = 0
        self._mean: Array | float = 0.0
        self._scatter: Array | float = 0.0
        self._precision = _DOUBLE_PRECISION

    @staticmethod
    def scratch_bytes(n_pixels: int, n_bands: int) -> int:
        """The least that `add` takes on a GPU. Its batches are fixed, so that sums always round alike."""
        return 8 * (min(n_pixels * n_bands, _VALUES_PER_BATCH["gpu"]) + 3 * n_bands**2)

    def add(self, pixels: Array) -> "Moments":
        """Take in (n, bands) pixels of any real dtype. A row with a non-finite value takes no part."""
        if pixels.dtype.kind == "f":
            self._precision = max(self._precision, float(np.finfo(pixels.dtype).eps))
        n_pixels, n_bands = pixels.shape
        on_host = array_module(pixels) is np
        step = max(_VALUES_PER_BATCH["cpu" if on_host else "gpu"] // n_bands, n_bands)
        batches = [pixels[slice(*span)] for span in spans(n_pixels, step)]
        n_threads = self.n_threads if on_host and len(batches) > 1 else 1
        with blas_threads(self.n_threads if n_threads == 1 and n_bands > _MANY_BANDS else 1):
            for first, stop in spans(len(batches), 4 * n_threads if on_host else 1):
                for summary in in_parallel(_summarise, batches[first:stop], n_threads):
                    self._merge(*summary if n_bands > _MANY_BANDS else to_host(summary))
        return self

    def _merge(self, count: int, mean: Array, scatter: Array) -> None:
        shift = mean - self._mean
        share = count / max(self._count + count, 1)
        scatter += array_module(scatter).outer(self._count * share * shift, shift)
        self._scatter += scatter
        self._mean = self._mean + share * shift
        self._count = self._count + count

    @property
    def count(self) -> int:
        return self._count

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(to_host(self._mean))

    @property
    def covariance(self) -> np.ndarray:
        return np.asarray(to_host(self._scatter)) / max(self.count - 1, 1)

    @property
    def rounding_variance(self) -> np.ndarray:
        """A bound, for each band, on the variance that storing it in its dtype can have added."""
        variance = self.covariance.diagonal()
        return np.where(variance > 0, self._precision**2 * (self.mean**2 + variance), 0.0)

    def leading_axes(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` of the largest variances, and their unit axes as columns."""
        variance, axes = _principal_axes(self, count=count)
        return variance[:count], axes[:, :count]


def _summarise(pixels: Array) -> tuple[int, Array, Array]:
    """The count, mean and scatter matrix of a batch."""
    xp = array_module(pixels)
    # With many bands, bringing each batch's scatter to the host would cost more than float64 does.
    if xp is not np and np.can_cast(pixels.dtype, np.float32) and pixels.shape[1] <= _MANY_BANDS:
        from gpuforest.stages.moments_cuda import summarise

        return summarise(pixels)
    missing = _missing_rows(pixels)
    if missing is not None:
        pixels = pixels[~missing]
    # Measuring from a real pixel removes any offset, and leaves a constant band exactly zero.
    origin = pixels[:1].sum(axis=0, dtype=np.float64)
    offsets = pixels.astype(np.float64)
    offsets -= origin
    centre = xp.ones(len(pixels)) @ offsets / max(len(pixels), 1)
    scatter = offsets.T @ offsets
    scatter -= xp.outer(len(pixels) * centre, centre)
    return len(pixels), origin + centre, scatter


def _missing_rows(pixels: Array) -> Array | None:
    """Which rows have a value that is not finite, or None if none has."""
    if pixels.dtype.kind != "f":
        return None
    finite = array_module(pixels).isfinite(pixels)
    return None if finite.all() else ~finite.all(axis=1)


@dataclass(frozen=True, eq=False)
class Projection:
    """Components are `(pixel - mean) @ matrix`."""

    mean: Array  # float64 (bands,)
    matrix: Array  # float64 (bands, components)
    variance: Array  # float64 (components,): of each component, before any whitening

    @property
    def n_bands(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def n_components(self) -> int:
        return int(self.matrix.shape[1])

    def project(self, pixels: Array, device: Device, dtype: type = np.float32) -> Array:
        """(n, components) of (n, bands) pixels on `device`. A row with a non-finite value is all NaN.

        The last bits of a float64 sum depend on the batch and the device, and rounding to float32 hides that.
        """
        mean, matrix = device.put((self.mean, self.matrix))
        in_integers = device.is_gpu and np.can_cast(pixels.dtype, np.float32) and dtype == np.float32
        if in_integers:
            from gpuforest.stages.products_cuda import product

            if pixels.flags.c_contiguous and pixels.dtype != np.float16:  # others are copied first
                return product(pixels, matrix, mean)
        components = device.xp.empty((len(pixels), self.n_components), dtype)

        def project_batch(rows: slice) -> None:
            if in_integers:
                components[rows] = product(pixels[rows], matrix, mean)
                return
            centred, missing = pixels[rows].astype(np.float64), _missing_rows(pixels[rows])
            centred -= mean
            if missing is not None:
                centred[missing] = 0.0
            components[rows] = centred @ matrix
            if missing is not None:
                components[rows][missing] = np.nan

        in_batches(project_batch, len(pixels), 9 * self.n_bands + 16 * self.n_components, device)
        return components

    def project_strips(self, reader: TileReader, window: Window) -> Iterator[tuple[slice, Array]]:
        """Runs of the window's rows, and their float32 (rows, cols, components): NaN where a band is."""
        device = reader.device
        for strip, values in reader.strips(window, gaps=not device.is_gpu):
            rows = strip.inside(window).slices[0]
            if device.is_gpu:
                yield rows, self.project(values.reshape(-1, self.n_bands), device).reshape(*strip.shape, -1)
            else:
                from gpuforest.stages.products_cpu import product

                yield rows, product(values, self._panels, self.mean, self.n_components, device.n_threads)

    @cached_property
    def _panels(self) -> np.ndarray:
        from gpuforest.stages.products_cpu import panels_of

        return panels_of(self.matrix)

    def project_window(self, reader: TileReader, window: Window) -> Array:
        """float32 (rows, cols, components); all NaN where a pixel lacks any band."""
        out = reader.device.xp.empty((*window.shape, self.n_components), np.float32)
        for rows, components in self.project_strips(reader, window):
            out[rows] = components
        return out


def principal_components(moments: Moments, n_components: int, whiten: bool = True) -> Projection:
    """The leading components, as host arrays: fewer where the data has fewer, but at least one."""
    variance, axes = moments.leading_axes(n_components)
    axes = _with_fixed_signs(axes)
    if whiten:
        axes = axes / np.sqrt(np.where(variance > 0, variance, 1.0))
    return Projection(moments.mean, np.ascontiguousarray(axes), variance)


def whitened_axes(moments: Moments, within: np.ndarray, count: int) -> np.ndarray:
    """(bands, components): up to `count` whitened principal components of `pixels @ within`, at least one."""
    variance, axes = _principal_axes(moments, within)
    return (
        within
        @ _with_fixed_signs(axes[:, :count])
        / np.sqrt(np.where(variance > 0, variance, np.inf)[:count])
    )


def least_noisy_axes(white: np.ndarray, differences: Moments, count: int) -> np.ndarray:
    """Mixes of whitened components in rising order of noise: the minimum noise fraction (Green et al. 1988).

    `differences` are between neighbouring pixels.
    """
    if differences.count < 2:
        return white[:, :count]
    noise = differences.covariance + np.outer(differences.mean, differences.mean)
    turn = np.linalg.eigh(white.T @ noise @ white).eigenvectors[:, :count]
    return white @ _with_fixed_signs(turn)


def _principal_axes(
    moments: Moments, within: np.ndarray | None = None, count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Falling variances and their unit axes (columns), less those that hold only rounding error.

    The axes are those of `pixels @ within`, if that is given. Axes past `count` may be left out.
    """
    if moments.count == 0:
        raise ValueError("no pixel has a finite value in every band: got 0, need at least 1")
    covariance = moments.covariance
    if not np.isfinite(covariance).all():
        raise ValueError("values are too large: their squares pass float64's limit of 1.8e308")
    n_bands = len(covariance)
    lengths = 1.0 if within is None else (within**2).sum(axis=1)
    solver_error = 4 * n_bands * _DOUBLE_PRECISION * (covariance.diagonal() * lengths).sum()
    if within is not None:
        covariance = within.T @ covariance @ within
    with blas_threads(moments.n_threads if n_bands > _MANY_BANDS else 1):
        if count is not None and n_bands > max(_MANY_BANDS, 8 * count):
            variance, axes = scipy.linalg.eigh(covariance, subset_by_index=(n_bands - count, n_bands - 1))
        else:
            variance, axes = np.linalg.eigh(covariance)
    variance, axes = variance[::-1], axes[:, ::-1]
    axes[covariance.diagonal() == 0] = 0.0
    real = (
        variance > solver_error + moments.rounding_variance @ (axes if within is None else within @ axes) ** 2
    )
    if not real.any():
        return np.zeros(1), np.eye(n_bands, 1)
    return variance[real], axes[:, real]


def _with_fixed_signs(axes: np.ndarray) -> np.ndarray:
    """Each column with its largest entry positive; among near ties, the first."""
    size = np.abs(axes)
    largest = (size >= size.max(axis=0) * (1 - 1e-9)).argmax(axis=0)
    return axes * np.where(axes[largest, np.arange(axes.shape[1])] < 0, -1.0, 1.0)
