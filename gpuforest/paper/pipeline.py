"""The paper's method from bins onward: scanning, then the cascade. All of it is exact on both devices."""

from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from gpuforest.cascade.levels import Cascade, CascadePlan, fit_cascade
from gpuforest.paper.patches import Canvas, tile_canvas
from gpuforest.runtime.budget import budgeted
from gpuforest.runtime.device import Array, Device
from gpuforest.runtime.progress import Progress
from gpuforest.scene.tiles import TileReader, Window
from gpuforest.stages.oversampling import Synthetic
from gpuforest.stages.reduction import Projection
from gpuforest.stages.scanning import Grains, Scanner, fit_scanner, scan, square_window
from gpuforest.trees.bags import Samples
from gpuforest.trees.bins import Bins, fit_bins
from gpuforest.trees.forests import derive_seeds, spell_out
from gpuforest.trees.views import BinnedTable, window_view


@dataclass(frozen=True)
class ScanPlan:
    window_sizes: tuple[int, ...]
    n_trees: int
    rate: float
    eligible: np.ndarray | None = None  # bool per real sample: whether its windows are learned from


@dataclass(frozen=True)
class PaperModel:
    projection: Projection
    bins: Bins
    window_sizes: tuple[int, ...]
    scanner: Scanner
    vector_bins: Bins | None
    cascade: Cascade

    @property
    def margin(self) -> int:
        return 2 * window_reach(self.window_sizes)

    def score_tile(
        self, reader: TileReader, tile: Window, n_classes: int, exact: bool
    ) -> tuple[Array, Array]:
        device = reader.device
        canvas, valid = tile_canvas(reader, tile, self.projection, self.bins, window_reach(self.window_sizes))
        scores = device.xp.empty((len(canvas.centres), n_classes), np.float32)
        bytes_per_pixel = 4 * self.projection.n_components + n_classes * (64 + 24 * len(self.window_sizes))
        for part in budgeted(len(scores), bytes_per_pixel, device):
            scores[part] = self.class_vectors(canvas._replace(centres=canvas.centres[part]), device, exact)
        return valid, scores

    def class_vectors(self, canvas: Canvas, device: Device, exact: bool = True) -> Array:
        """float32 (centres, classes), as the cascade gives them."""
        table, grains = _inputs(canvas, self.bins, self.window_sizes)
        if self.vector_bins is None:
            return self.cascade.class_vectors(table, device, exact)
        vectors = scan(self.scanner, grains, device)
        table = table.beside(
            BinnedTable(self.vector_bins.encode(vectors, device), self.vector_bins.positions)
        )
        if device.is_gpu:
            return self.cascade.class_vectors(table, device, exact)
        # A CPU passes over the subtrees that a block of rows leaves empty, so like rows are put together.
        guess = vectors.reshape(
            len(vectors), 2 * len(self.scanner), vectors.shape[1] // (2 * len(self.scanner))
        ).mean(axis=1)
        order = np.argsort(guess.argmax(axis=1) + guess.max(axis=1) / 2)
        table = table._replace(bins=table.bins.T.take(order, axis=1).T)
        guess[order] = self.cascade.class_vectors(table, device, exact)
        return guess


def fit_paper_model(
    projection: Projection,
    bins: Bins,
    canvas: Canvas,
    samples: Samples,
    synthetic: Synthetic | None,
    patch_size: int,
    scanning: ScanPlan,
    cascading: CascadePlan,
    seed: int,
    device: Device,
    progress: Progress,
) -> PaperModel:
    """`samples` are the canvas's centres, and `synthetic`'s subsets the pixels of a patch around them.

    Both are on the host.
    """
    children = None
    if synthetic is not None:
        shift = square_window(patch_size, canvas.width)[synthetic.subset]
        children = (
            canvas.centres[synthetic.first] + shift,
            canvas.centres[synthetic.second] + shift,
            synthetic.weight,
        )
    table, grains = _inputs(canvas, bins, scanning.window_sizes, children)

    def with_children(real: Samples) -> Samples:
        return real if synthetic is None else real.with_children(synthetic.first, synthetic.second)

    scan_seed, cascade_seed = derive_seeds(seed, 2)
    scanner: Scanner = ()
    vector_bins = None
    if scanning.window_sizes:
        with progress.stage("scanning", 2 * len(scanning.window_sizes)) as advance:
            weights = None if scanning.eligible is None else scanning.eligible.astype(np.float64)
            windows = with_children(Samples.real(samples.codes, samples.n_classes, weights))
            scanner, vectors = fit_scanner(
                grains, windows, scanning.n_trees, scanning.rate, scan_seed, device, advance
            )
            vector_bins = fit_bins(vectors, device)
            table = table.beside(BinnedTable(vector_bins.encode(vectors, device), vector_bins.positions))
            del vectors
    cascade = fit_cascade(table, with_children(samples), cascading, cascade_seed, device, progress)
    return PaperModel(projection, bins, scanning.window_sizes, scanner, vector_bins, cascade)


def _inputs(
    canvas: Canvas, bins: Bins, sizes: tuple[int, ...], children: tuple[np.ndarray, ...] | None = None
) -> tuple[BinnedTable, Grains]:
    """The pixels and windows of the centres, then of `children`: two cells and the second's share."""
    centres, partners, mix = canvas.centres, None, None
    if children is not None:
        real = centres, centres, np.zeros_like(centres)
        centres, partners, mix = map(np.concatenate, zip(real, children, strict=True))
    windows = [square_window(size, canvas.width) for size in (1, *sizes)]
    view = window_view(canvas.planes, bins.positions, windows, centres, partners, mix)
    ends = np.cumsum([0, *map(len, windows)]) * len(canvas.planes)
    pixel, *features = starmap(range, pairwise(ends.tolist()))
    return BinnedTable(spell_out(view.only(pixel)), bins.positions), Grains(view, features)


def window_reach(window_sizes: tuple[int, ...]) -> int:
    return max(window_sizes, default=0) // 2
