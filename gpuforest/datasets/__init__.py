"""The paper's three scenes."""

from gpuforest.datasets.downloads import load_pavia_university, load_salinas
from gpuforest.datasets.indian_pines import load_indian_pines

__all__ = ["load_indian_pines", "load_pavia_university", "load_salinas"]
