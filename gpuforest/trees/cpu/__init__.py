"""The tree engine's scheduling on a CPU: a tree, or a block of rows, per thread."""

from gpuforest.trees.cpu.binning import encode, place
from gpuforest.trees.cpu.growing import grow
from gpuforest.trees.cpu.voting import vote

__all__ = ["encode", "grow", "place", "vote"]
