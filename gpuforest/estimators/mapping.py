"""From a scene in files to a map in a file, a tile at a time, here or on a Dask cluster."""

from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, nullcontext
from copy import copy
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from gpuforest.device import to_host
from gpuforest.estimators.checks import check_integer
from gpuforest.estimators.scene_classifier import MappedTile, SceneClassifier
from gpuforest.io.atomic import check_outputs
from gpuforest.io.labels import count_classes
from gpuforest.io.paths import PathLike, Paths
from gpuforest.io.scenes import open_scene
from gpuforest.io.tiles import TILE, Window, tiles
from gpuforest.io.writers import map_writer, output_files, probability_writer
from gpuforest.scene import Cube, Scene

_CONNECT_SECONDS = 10


def map_to_file(
    model: SceneClassifier,
    cube: Paths | Scene,
    output: PathLike,
    *,
    probabilities: PathLike | None = None,
    scheduler: Any = None,
    check_scale: bool = True,
    tile_size: int | None = None,
) -> dict[int, int]:
    """Map a scene of any size, and return the number of pixels of each class id, with 0 for no data.

    Parameters
    ----------
    cube : a `Scene`, or whatever `read_scene` takes.
    output : the map: GeoTIFF, ENVI, PNG or .npy, by its extension.
    probabilities : a file for a band per class.
    scheduler : a Dask client, or a scheduler's address. Its workers need the cube's files at the same paths.
    check_scale : refuse a scene whose values are on another scale than the training scene's.
    tile_size : the side of a tile, which changes memory and speed but never the map.
    """
    if not isinstance(model, SceneClassifier):
        raise ValueError(f"a {type(model).__name__} classifies tables; a map takes a scene classifier")
    scene = cube if isinstance(cube, Scene) else open_scene(cube)
    check_outputs(output_files(output, probabilities), scene.files)
    values = model._cube_to_map(scene, check_scale)
    if tile_size is None:
        tile_size = model._tile_size(model._resolve_device()) if scheduler is None else TILE
    windows = tiles(values.shape, check_integer("tile_size", tile_size))
    wanted = probabilities is not None
    counts = Counter(dict.fromkeys((0, *model.legend_.ids), 0))
    with ExitStack() as stack:
        write_classes = stack.enter_context(map_writer(output, scene, model.legend_))
        if probabilities is not None:
            write_layers = stack.enter_context(probability_writer(probabilities, scene, model.legend_))
        mapped: Iterator[MappedTile]
        if scheduler is None:
            mapped = model.map_tiles(values, windows, wanted, check_scale=False)
        else:
            mapped = stack.enter_context(closing(_on_cluster(scheduler, model, values, windows, wanted)))
        for window, classes, layers in map(to_host, mapped):
            write_classes(*window.slices, classes)
            if layers is not None:
                write_layers(*window.slices, np.where(classes[:, :, None] == 0, np.nan, layers))
            counts.update({0: int(np.count_nonzero(classes == 0)), **count_classes(classes)})
    return dict(counts)


def _on_cluster(
    scheduler: Any, model: SceneClassifier, cube: Cube, windows: list[Window], probabilities: bool
) -> Generator[MappedTile, None, None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ImportError("a scheduler needs Dask: pip install 'gpuforest[dask]'") from None

    remote = copy(model)
    # Dask gives a tile to each of a worker's threads, so a tile takes one thread.
    remote.set_params(verbose=False, n_jobs=model.n_jobs or 1)
    connection = (
        Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        if isinstance(scheduler, str)
        else nullcontext(scheduler)
    )
    with connection as client, tqdm(desc="mapping", total=len(windows), disable=not model.verbose) as bar:
        # Each worker gets these once. A cube in a file goes as its path, and workers read their own tiles.
        shared = client.scatter([remote, cube], broadcast=True, hash=False)
        ahead = 2 * sum(client.nthreads().values())  # tiles in flight: enough to keep all busy, and no more
        waiting, running = deque(windows), deque[Any]()
        while waiting or running:
            while waiting and len(running) <= ahead:
                running.append(
                    client.submit(_map_tile, *shared, waiting.popleft(), probabilities, pure=False)
                )
            try:
                yield running.popleft().result()
            except (KilledWorker, CancelledError) as error:
                raise RuntimeError(f"the Dask cluster lost a tile: {error}") from error
            bar.update()


def _map_tile(model: SceneClassifier, cube: Cube, window: Window, probabilities: bool) -> MappedTile:
    (tile,) = model.map_tiles(cube, [window], probabilities, check_scale=False)
    return to_host(tile)
