"""Who maps the tiles: this process, or the workers of a Dask cluster."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from itertools import islice
from typing import TYPE_CHECKING, Any

from gpuforest.estimators.scene_mapper import SceneMapper
from gpuforest.estimators.tile_mapping import MappedTile
from gpuforest.runtime.cluster import count_threads, dask_client, result_of, send
from gpuforest.runtime.device import Device, to_host
from gpuforest.runtime.progress import progress_bar
from gpuforest.scene import Cube
from gpuforest.scene.tiles import Window

if TYPE_CHECKING:
    from distributed import Client, Future


class Mapper:
    """Maps tiles in this process, each when it is asked for."""

    ahead = 0  # tiles that are worth starting before the next is taken

    def __init__(self, model: SceneMapper) -> None:
        self.model = model

    def tile_size(self) -> int:
        return self.model.tile_size(self.model.resolved_device())

    def start(
        self, cube: Cube, windows: list[Window], probabilities: bool, novelty: bool
    ) -> Iterator[MappedTile]:
        """The tiles in order, on the host."""
        return map(to_host, self.model.map_tiles(cube, windows, probabilities, novelty))


class ClusterMapper(Mapper):
    """Sends the model once, and keeps enough tiles in flight for all of the workers' threads."""

    def __init__(self, model: SceneMapper, client: "Client") -> None:
        super().__init__(model)
        self._client = client
        self.ahead = 2 * count_threads(client)
        # Dask gives a tile to each of a worker's threads, so a tile takes one thread.
        remote = copy(model)
        remote.verbose, remote.n_jobs = False, model.n_jobs or 1
        self._remote = send(client, remote)

    def tile_size(self) -> int:
        return self.model.tile_size(Device())

    def start(
        self, cube: Cube, windows: list[Window], probabilities: bool, novelty: bool
    ) -> Iterator[MappedTile]:
        """The first tiles start at once. A cube in a file goes as its path, and workers read their tiles."""
        shared = self._remote, send(self._client, cube)
        waiting = (
            self._client.submit(_map_tile, *shared, at, probabilities, novelty, pure=False) for at in windows
        )
        return self._collect(deque(islice(waiting, self.ahead)), waiting, len(windows))

    def _collect(self, running: "deque[Future]", waiting: "Iterator[Future]", n: int) -> Iterator[MappedTile]:
        for _ in progress_bar(self.model.verbose, iterable=range(n), desc="mapping"):
            running.extend(islice(waiting, 1))
            yield result_of(self._client, running.popleft())


@contextmanager
def mapper_for(model: SceneMapper, scheduler: Any) -> Iterator[Mapper]:
    if not isinstance(model, SceneMapper):
        raise ValueError(
            f"a {type(model).__name__} classifies tables; a map takes a scene classifier, "
            "such as a PixelClassifier around it"
        )
    with dask_client(scheduler) as client:
        yield Mapper(model) if client is None else ClusterMapper(model, client)


def _map_tile(
    model: SceneMapper, cube: Cube, window: Window, probabilities: bool, novelty: bool
) -> MappedTile:
    (tile,) = model.map_tiles(cube, [window], probabilities, novelty)
    return to_host(tile)
