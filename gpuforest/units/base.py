"""What a cascade asks of a unit."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gpuforest.device import Array, Device, array_module
from gpuforest.trees.bags import Samples


class Table(NamedTuple):
    """Binned rows."""

    bins: Array  # uint8 (rows, features), quickest in Fortran order
    positions: Array  # int32 (features, 256)

    def beside(self, other: "Table") -> "Table":
        xp = array_module(self.bins)
        bins = xp.concatenate([self.bins.T, other.bins.T]).T
        return Table(bins, xp.concatenate([self.positions, other.positions]))


class Model(Protocol):
    def class_vectors(self, table: Table, device: Device) -> Array:
        """float32 (rows, classes), each row summing to 1."""


class Trained(NamedTuple):
    model: Model
    held_out: Array  # class vectors of the training samples, from parts of the model that never saw them
    voted: Array  # bool per sample: False where there was no such part, and `held_out` is the prior


class Unit(Protocol):
    def train(self, table: Table, samples: Samples, seeds: Sequence[int], device: Device) -> list[Trained]:
        """A model for each seed."""
