"""Rows of int16 features, in a table or still in their images."""

from dataclasses import dataclass
from typing import TypeAlias

from numpy import int64

from gpuforest.runtime.device import Array, array_module


@dataclass(frozen=True)
class InPlace:
    """The value in a row and a column is `values[starts[row] + offsets[column]]`."""

    values: Array
    starts: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.starts)


Rows: TypeAlias = Array | InPlace


def places_of(rows: Rows, columns: Array) -> tuple[Array, Array, Array]:
    """The values, where each row starts among them, and how far from there each of these columns lies."""
    if isinstance(rows, InPlace):
        return rows.values, rows.starts, rows.offsets[columns]
    return rows.ravel(), array_module(rows).arange(0, rows.size, rows.shape[1], int64), columns
