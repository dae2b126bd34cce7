"""Reading a synthetic cube from files of different layouts.

    python -m benchmarks.layouts [--only interleave|strips] [--folder FOLDER]

`interleave` reads every tile of a 1 GB ENVI cube as BIP, BIL and BSQ, and gives the best of five passes.
`strips` maps a GeoTIFF compressed in tiles and in strips, 1,000 and 10,000 pixels wide, with 10 trees.
Files are read from the system's cache. `interleave` needs Linux.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import rasterio
from rasterio.windows import Window

import gpuforest as gf
from benchmarks.big_scene import synthetic_strips, write_scene
from gpuforest.runtime.device import Device
from gpuforest.scene.tiles import TileReader, tiles

_ROWS, _BANDS = 600, 100


def timed(work, *arguments):
    """Seconds on the clock and on the processors."""
    start = np.array([perf_counter(), process_time()])
    work(*arguments)
    return np.array([perf_counter(), process_time()]) - start


def show(name, seconds, baseline):
    cells = (f"{value:.2f} | {value / base:.2f}" for value, base in zip(seconds, baseline, strict=True))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def read_tiles(path):
    reader = TileReader(gf.open_scene(path).cube, Device())
    for window in tiles(reader.shape):
        for _ in reader.strips(window):
            pass


def read_back(path):
    """The system caches what it reads from a disk in larger pieces than what was written here and there."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while file.read(1 << 24):
            pass


def interleave(parent):
    seconds = {}
    for layout in ("bip", "bil", "bsq"):
        with TemporaryDirectory(dir=parent) as folder:
            cube, _ = write_scene(Path(folder), 1, layout)
            for state in ("just written", "read back"):
                if state == "read back":
                    read_back(cube)
                seconds[layout, state] = np.min([timed(read_tiles, cube) for _ in range(5)], axis=0)
                show(f"reading {layout}, {state}", seconds[layout, state], seconds["bip", state])


def write_geotiff(path, cols, tiled):
    grid = {"transform": rasterio.Affine(2, 0, 0, 0, -2, 0), "dtype": "uint16"}
    packing = {"tiled": tiled, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", cols, _ROWS, _BANDS, **grid, **packing) as file:
        for top, strip in synthetic_strips((_ROWS, cols, _BANDS), 256):
            file.write(strip.transpose(2, 0, 1), window=Window(0, top, cols, len(strip)))


def strips(parent):
    labels = gf.datasets.load_indian_pines().labels
    _, cube = next(synthetic_strips((*labels.shape, _BANDS), len(labels)))
    model = gf.ContextForest(n_estimators=10, random_state=0, device="cpu").fit(cube, labels)
    model.predict(cube)
    for cols in (1000, 10_000):
        seconds = {}
        for layout in ("tiles", "strips"):
            with TemporaryDirectory(dir=parent) as folder:
                write_geotiff(Path(folder, "cube.tif"), cols, layout == "tiles")
                seconds[layout] = timed(
                    gf.map_to_file, model, Path(folder, "cube.tif"), Path(folder, "map.tif")
                )
            show(f"mapping {layout}, {cols:,} wide", seconds[layout], seconds["tiles"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=("interleave", "strips"))
    parser.add_argument("--folder", help="where the cubes go; by default the system's temporary folder")
    options = parser.parse_args()
    print("| Work | Seconds | Ratio | CPU seconds | Ratio |\n" + "| --- " * 5 + "|")
    for part in (interleave, strips):
        if options.only in (None, part.__name__):
            part(options.folder)


if __name__ == "__main__":
    main()
