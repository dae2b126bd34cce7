"""Writes the model files of the current format version, which every later release must open.

    python -m tests.models.make_files

Run it once for each new version. The files of a released version are never made again.
"""

from pathlib import Path

import numpy as np

from gpuforest.io.container import VERSION
from tests.models import small

if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version_{VERSION}")
    folder.mkdir(exist_ok=True)
    for name in small.SETTINGS:
        small.fitted(name).save(folder / f"{name}.gpuforest")
    maps = {name: small.scores(small.fitted(name)).argmax(axis=1).astype(np.uint8) for name in small.SETTINGS}
    np.savez_compressed(folder / "maps.npz", **maps)
