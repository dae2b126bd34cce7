"""Placing bins and binning tables, in pieces that stay in the cache."""

import numpy as np

from gpuforest.device import Device
from gpuforest.kernels.cpu import entry, in_parallel, read_only, spans
from gpuforest.trees.edges import bin_of, place_bins
from gpuforest.trees.views import N_BINS

_PIECE = 1 << 17  # values
_BANDS = 16  # a cache line of float32


def place(table: np.ndarray, device: Device) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_bands = table.shape
    edges = np.empty((n_bands, N_BINS), np.float32)
    positions = np.empty((n_bands, N_BINS), np.int32)

    def place_piece(span: tuple[int, int]) -> None:
        bands = slice(*span)
        values = np.array(table[:, bands].T, np.float32, order="C")
        values.sort()
        _place(values.ravel(), n_rows, edges[bands].ravel(), positions[bands].ravel())

    in_parallel(place_piece, spans(n_bands, max(_PIECE // n_rows, _BANDS)), device.n_threads)
    return edges, positions


@entry
def _place(values: np.ndarray, length: int, edges: np.ndarray, positions: np.ndarray) -> None:
    for band in range(len(edges) // N_BINS):
        place_bins(values, length, band, edges, positions)


def encode(table: np.ndarray, edges: np.ndarray, columns: np.ndarray, device: Device) -> None:
    n_rows, n_bands = table.shape
    flat, flat_edges = columns.ravel(), read_only(edges.ravel())

    def encode_piece(span: tuple[int, int]) -> None:
        values = np.ascontiguousarray(table[slice(*span)], np.float32)
        _encode(read_only(values), flat_edges, flat[span[0] :], n_rows)

    in_parallel(encode_piece, spans(n_rows, max(_PIECE // n_bands, 64)), device.n_threads)


@entry
def _encode(values: np.ndarray, edges: np.ndarray, out: np.ndarray, band_step: int) -> None:
    n_rows, n_bands = values.shape
    for top in range(0, n_rows, 64):
        block = values[top : top + 64]
        for band in range(n_bands):
            for row in range(len(block)):
                out[np.uint64(top + row + band * band_step)] = bin_of(block[row, band], edges, band)
