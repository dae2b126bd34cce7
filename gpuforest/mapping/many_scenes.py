"""Many scenes to a folder of maps, past any that cannot be mapped."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpuforest.estimators.scene_mapper import SceneMapper
from gpuforest.io.atomic import check_outputs
from gpuforest.io.paths import PathLike, Paths, locate, locate_all
from gpuforest.mapping.novel import NovelGround
from gpuforest.mapping.one_scene import MapJob, files_written
from gpuforest.mapping.sieving import parse_area
from gpuforest.mapping.tiles import mapper_for
from gpuforest.runtime.cluster import ClusterError

_BAD_SCENE = ValueError, OSError, RuntimeError, MemoryError
_SIDECARS = {".hdr", ".xml", ".aux", ".ovr", ".prj", ".sta", ".tfw"}


class Outcome(NamedTuple):
    cube: str
    output: Path
    counts: dict[int, int] | None  # None if the scene could not be mapped
    error: str = ""
    novel: NovelGround | None = None


def map_to_folder(
    model: SceneMapper, cubes: Paths, folder: PathLike, **options: Any
) -> dict[Path, dict[int, int]]:
    """Map each of several cubes to FOLDER/STEM.tif, where STEM is the cube's name less its extension.

    Parameters
    ----------
    model : scene classifier
        A fitted `ContextForest`, `ADAEsGcForest` or `PixelClassifier`.
    cubes : pattern or list of paths
        A file for each scene. No two may have one stem.
    folder : path
        It is made if need be.
    **options
        `mask`, `min_area`, `reject_novel`, `scheduler` and `check_scale`, as for `map_to_file`.
        `probabilities` and `novelty` are folders, for STEM_probabilities.tif and STEM_novelty.tif.

    Returns
    -------
    dict
        For each map's path, the number of pixels of each class id.

    Raises
    ------
    ValueError
        If some cubes could not be mapped, after all of the others have been.

    Examples
    --------
    >>> import gpuforest as gf
    >>> import numpy as np
    >>> scene = gf.datasets.load_indian_pines()
    >>> np.save("west.npy", scene.cube[:40, :20])
    >>> np.save("east.npy", scene.cube[:40, 20:40])
    >>> model = gf.PixelClassifier(gf.RandomForestClassifier(10)).fit(scene[:40, :40])
    >>> [path.name for path in gf.map_to_folder(model, "*.npy", "maps")]
    ['east.tif', 'west.tif']
    """
    outcomes = list(map_each(model, cubes, folder, **options))
    if failed := [outcome for outcome in outcomes if outcome.counts is None]:
        causes = "; ".join(f"{outcome.cube}: {outcome.error}" for outcome in failed)
        raise ValueError(f"{len(failed)} of {len(outcomes)} cubes were not mapped: {causes}")
    return {outcome.output: outcome.counts for outcome in outcomes if outcome.counts is not None}


def map_each(
    model: SceneMapper,
    cubes: Paths,
    folder: PathLike,
    *,
    probabilities: PathLike | None = None,
    novelty: PathLike | None = None,
    reject_novel: bool = False,
    mask: PathLike | None = None,
    min_area: int | str | None = None,
    scheduler: Any = None,
    check_scale: bool = True,
    spare: tuple[PathLike, ...] = (),
) -> Iterator[Outcome]:
    """What became of each cube, as soon as it is known. `spare` are more files that no map may replace."""
    stems = _stems(cubes)
    if min_area is not None:
        parse_area(min_area)
    if novelty is not None or reject_novel:
        model.fitted_novelty()
    if mask is not None:
        locate(mask)
    with (
        mapper_for(model, scheduler) as mapper,
        _made(folder) as maps,
        _made(probabilities or folder) as more,
        _made(novelty or folder) as distances,
    ):
        outputs = {
            cube: (
                maps / f"{stem}.tif",
                more / f"{stem}_probabilities.tif" if probabilities else None,
                distances / f"{stem}_novelty.tif" if novelty else None,
            )
            for cube, stem in stems.items()
        }
        check_outputs(
            [file for files in outputs.values() for file in files_written(*files)], [*stems, *spare]
        )
        started = deque[tuple[str, MapJob]]()

        def finish_oldest() -> Outcome:
            cube, job = started.popleft()
            try:
                return Outcome(cube, outputs[cube][0], job.write(), novel=job.novel)
            except ClusterError:
                raise
            except _BAD_SCENE as error:
                return Outcome(cube, outputs[cube][0], None, str(error))

        for cube, files in outputs.items():
            try:
                started.append(
                    (
                        cube,
                        MapJob(
                            mapper,
                            cube,
                            *files,
                            reject_novel=reject_novel,
                            mask=mask,
                            min_area=min_area,
                            check_scale=check_scale,
                        ),
                    )
                )
            except _BAD_SCENE as error:
                yield Outcome(cube, files[0], None, str(error))
            # On a cluster, later scenes start early so that small ones keep every worker busy.
            while started and sum(len(job.windows) for _, job in list(started)[1:]) >= mapper.ahead:
                yield finish_oldest()
        while started:
            yield finish_oldest()


def _stems(cubes: Paths) -> dict[str, str]:
    """Each cube with its stem. A pattern such as lines/* also finds headers, which are no further cubes."""
    found: dict[str, Path] = {}
    for given in [cubes] if isinstance(cubes, str | os.PathLike) else cubes:
        try:
            found |= {str(location): location.path for location in locate_all(given)}
        except FileNotFoundError:
            found[str(given)] = Path(given)  # it is reported in its turn
    if not found:
        raise ValueError("the list of cubes is empty")
    data = [path for path in found.values() if path.suffix.lower() not in _SIDECARS]
    described = {name for path in data for name in (path, path.with_suffix(""))}
    stems: dict[str, str] = {}
    owners: dict[str, str] = {}
    for cube, path in found.items():
        bare = path
        while bare.suffix.lower() in _SIDECARS:
            bare = bare.with_suffix("")
        if bare != path and bare in described:
            continue
        stems[cube] = path.stem
        # Some file systems do not tell A.tif from a.tif.
        if (owner := owners.setdefault(path.stem.casefold(), cube)) != cube:
            raise ValueError(f"{owner} and {cube} have one stem, so both maps would be {path.stem}.tif")
    return stems


@contextmanager
def _made(folder: PathLike) -> Iterator[Path]:
    """The folder. If it is made here and stays empty, it is removed again."""
    path = Path(folder).expanduser()
    if path.exists() and not path.is_dir():
        raise ValueError(f"cannot write maps into {folder}: it is a file, not a folder")
    new = [each for each in (path, *path.parents) if not each.exists()]
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield path
    finally:
        with suppress(OSError):
            for each in new:
                each.rmdir()
