"""The paper's three scenes."""

from gpuforest.datasets.indian_pines import load_indian_pines

__all__ = ["load_indian_pines"]
