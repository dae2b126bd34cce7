"""One scene to one map."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.estimators.scene_inputs import checked_scene
from gpuforest.estimators.scene_mapper import SceneMapper
from gpuforest.estimators.tile_mapping import MappedTile
from gpuforest.io.atomic import check_outputs
from gpuforest.io.cubes.opening import open_cube
from gpuforest.io.paths import PathLike, Paths
from gpuforest.io.writers import Write, map_writer, output_files, probability_writer
from gpuforest.mapping.masks import read_mask, whole_tiles, windows_in
from gpuforest.mapping.novel import NovelGround
from gpuforest.mapping.polygons import is_polygon_file, polygon_files, write_polygons
from gpuforest.mapping.sieving import pixels_in, sieved
from gpuforest.mapping.tiles import Mapper, mapper_for
from gpuforest.runtime.parameters import check_integer
from gpuforest.scene import Cube, Legend, Scene
from gpuforest.scene.labels import count_classes
from gpuforest.scene.tiles import tiles
from gpuforest.scene.xarrays import is_xarray


def map_to_file(
    model: SceneMapper,
    cube: Paths | Scene | Cube,
    output: PathLike,
    *,
    probabilities: PathLike | None = None,
    novelty: PathLike | None = None,
    reject_novel: bool = False,
    mask: PathLike | np.ndarray | None = None,
    min_area: int | str | None = None,
    scheduler: Any = None,
    check_scale: bool = True,
    tile_size: int | None = None,
) -> dict[int, int]:
    """Map a scene of any size to a file, a tile at a time.

    Parameters
    ----------
    model : scene classifier
        A fitted `ContextForest`, `ADAEsGcForest` or `PixelClassifier`.
    cube : path, Scene, array of shape (rows, cols, bands) or xarray.DataArray
        A path is whatever `read_scene` takes.
    output : path
        The map, by its extension: GeoTIFF, ENVI, PNG, .npy, or polygons in a GeoPackage (.gpkg).
    probabilities : path, optional
        A raster for a band of probabilities for each class.
    novelty : path, optional
        A raster for each pixel's distance from the training labels, as `predict_novelty` gives it.
    reject_novel : bool, default False
        Give the pixels whose novelty is above 1 a class of their own, "novel", with the next free id.
    mask : path or array of shape (rows, cols), optional
        Map only inside these polygons, or where this raster or array is above 0. The rest is no data.
    min_area : int or str, optional
        Merge smaller patches into their largest neighbour. A number of pixels, or text such as "0.5ha"
        or "900m2". The probabilities stay as they are.
    scheduler : Dask client, cluster or address, optional
        Map the tiles there. Its workers need the cube's files at the same paths.
    check_scale : bool, default True
        Refuse a scene that the model cannot map, as `predict` does.
    tile_size : int, optional
        The side of a tile, which changes memory and speed but never the map.

    Returns
    -------
    dict
        The number of pixels of each class id, and under 0 of those with no data or outside the mask.

    Examples
    --------
    >>> import gpuforest as gf
    >>> scene = gf.datasets.load_indian_pines()[:40, :50]
    >>> model = gf.PixelClassifier(gf.RandomForestClassifier(10), random_state=0).fit(scene)
    >>> sum(gf.map_to_file(model, scene, "map.tif", min_area=5).values())
    2000
    """
    with mapper_for(model, scheduler) as mapper:
        job = MapJob(
            mapper,
            cube,
            output,
            probabilities,
            novelty,
            reject_novel=reject_novel,
            mask=mask,
            min_area=min_area,
            check_scale=check_scale,
            tile_size=tile_size,
        )
        return job.write()


def files_written(output: PathLike, *layers: PathLike | None) -> list[Path]:
    """Every file that a map may replace or remove."""
    own = polygon_files(output) if is_polygon_file(output) else output_files(output)
    return own + output_files(*layers)


class MapJob:
    """A scene that has passed its checks. On a cluster its first tiles are under way."""

    def __init__(
        self,
        mapper: Mapper,
        cube: Paths | Scene | Cube,
        output: PathLike,
        probabilities: PathLike | None,
        novelty: PathLike | None,
        *,
        reject_novel: bool,
        mask: PathLike | np.ndarray | None,
        min_area: int | str | None,
        check_scale: bool,
        tile_size: int | None = None,
    ) -> None:
        given: Any = cube
        in_memory = isinstance(cube, Scene) or is_xarray(cube) or len(getattr(cube, "shape", ())) > 1
        kept = getattr(mapper.model, "kept_bands_", None)
        n_bands = getattr(mapper.model, "n_bands_", None) if kept is None else len(kept)
        self._scene = scene = checked_scene(given) if in_memory else open_cube(given, n_bands=n_bands)
        self._output, self._probabilities, self._novelty = output, probabilities, novelty
        inside: np.ndarray | None
        inside, mask_files = (None, ()) if mask is None else read_mask(mask, scene)
        check_outputs(files_written(output, probabilities, novelty), scene.files + mask_files)
        self._min_pixels = 1 if min_area is None else pixels_in(min_area, scene)
        values = mapper.model.checked_cube(scene, check_scale)
        self._classes, self.novel = (
            mapper.model.legend_,
            NovelGround(mapper.model, values, novelty is not None, reject_novel),
        )
        size = mapper.tile_size() if tile_size is None else check_integer("tile_size", tile_size)
        windows = tiles(values.shape, size)
        self.windows = windows if inside is None else windows_in(inside, windows)
        layered = probabilities is not None
        self._tiles = mapper.start(values, self.windows, layered, self.novel.is_mapped)
        if inside is not None:
            self._tiles = whole_tiles(self._tiles, windows, inside, mapper.model.classes_, layered)

    def write(self) -> dict[int, int]:
        """Write the files, which appear only together, and count the pixels of each class."""
        scene, legend, mapped = self._scene, self.novel.legend, self._tiles
        counts = Counter(dict.fromkeys((0, *legend.ids), 0))
        with ExitStack() as commit, ExitStack() as stack:
            if self._probabilities is not None:
                write = stack.enter_context(
                    probability_writer(self._probabilities, scene, self._classes, commit)
                )
                mapped = _passing_layers_to(write, mapped)
            if self.novel.is_mapped:
                band = Legend((1,), ("novelty",))
                writer = (
                    nullcontext()
                    if self._novelty is None
                    else probability_writer(self._novelty, scene, band, commit)
                )
                mapped = self.novel.marked(mapped, stack.enter_context(writer))
            if is_polygon_file(self._output):
                whole = self._whole(mapped)
                write_polygons(self._output, whole, scene, legend, commit)
                counts.update(count_classes(whole))
            else:
                write = stack.enter_context(map_writer(self._output, scene, legend, commit))
                if self._min_pixels > 1:
                    whole = self._whole(mapped)
                    mapped = (MappedTile(window, whole[window.slices], None) for window in tiles(whole.shape))
                for window, classes, *_ in mapped:
                    write(*window.slices, classes)
                    counts.update(count_classes(classes))
        counts[0] = scene.cube.shape[0] * scene.cube.shape[1] - counts.total()
        return dict(counts)

    def _whole(self, mapped: Iterator[MappedTile]) -> np.ndarray:
        """A patch may span any tiles, so sieving and polygons take the whole map: about a byte a pixel."""
        whole = np.zeros(self._scene.cube.shape[:2], np.min_scalar_type(max(self.novel.legend.ids)))
        for window, classes, *_ in mapped:
            whole[window.slices] = classes
        return sieved(whole, self._min_pixels)


def _passing_layers_to(write: Write, mapped: Iterator[MappedTile]) -> Iterator[MappedTile]:
    for tile in mapped:
        assert tile.probabilities is not None
        write(*tile.window.slices, np.where(tile.classes[:, :, None] == 0, np.nan, tile.probabilities))
        yield tile
