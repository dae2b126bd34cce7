"""The tree engine's scheduling on a GPU: all trees at once, a depth at a time."""

from gpuforest.trees.cuda.binning import encode, place
from gpuforest.trees.cuda.growing import grow
from gpuforest.trees.cuda.voting import vote

__all__ = ["encode", "grow", "place", "vote"]
