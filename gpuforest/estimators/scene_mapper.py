"""The half of a scene classifier that maps. It needs no scikit-learn, which takes over a second to import."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuforest.estimators.placement import ModelHolder
from gpuforest.estimators.scene_inputs import checked_scene
from gpuforest.estimators.tile_mapping import MappedTile, TileJob, map_windows
from gpuforest.runtime.device import Device
from gpuforest.runtime.progress import Progress
from gpuforest.scene import Cube, Legend, Scene
from gpuforest.scene.band_matching import matching_bands
from gpuforest.scene.tiles import TILE, Window
from gpuforest.stages.novelty import Novelty
from gpuforest.stages.scene_check import KnownSpectra, check_scene
from gpuforest.validation.estimate import BlockedAccuracy


class SceneMapper(ModelHolder):
    classes_: np.ndarray
    legend_: Legend
    n_bands_: int
    kept_bands_: np.ndarray | None
    wavelengths_: np.ndarray | None
    verbose: bool
    # What a model file may lack: those of version 1 know only the `brightness_` of their scene.
    blocked_accuracy_: BlockedAccuracy | None = None
    field_accuracy_: BlockedAccuracy | None = None
    known_spectra_: KnownSpectra | None = None
    novelty_: Novelty | None = None
    brightness_: tuple[float, ...] | None = None

    def tile_size(self, device: Device) -> int:
        """The model's own choice, if it has one."""
        own = getattr(self.model_, "tile_size", None)
        return TILE if own is None else int(own(len(self.classes_), device))

    def fitted_novelty(self) -> Novelty:
        self._check_fitted()
        if self.novelty_ is None:
            raise ValueError("a model from gpuforest 0.1.0 cannot tell unfamiliar ground: train it again")
        return self.novelty_

    def checked_cube(self, cube: Cube | Scene, check_scale: bool = True) -> Cube:
        """The cube with just the model's bands, for `map_tiles`. One that it cannot map is refused."""
        self._check_fitted()
        values = matching_bands(checked_scene(cube), self.n_bands_, self.kept_bands_, self.wavelengths_)
        if check_scale:
            check_scene(values, self.known_spectra_, self.brightness_)
        return values

    def map_tiles(
        self, cube: Cube, windows: Sequence[Window], probabilities: bool = False, novelty: bool = False
    ) -> Iterator[MappedTile]:
        """Windows of the map of a `checked_cube`, on the device. Any windows give what the whole does."""
        device = self.resolved_device()
        with device.use():
            model, ids = self._model_on(device), device.put(self.classes_)
        job = TileJob(model, ids, probabilities, self.fitted_novelty() if novelty else None)
        with Progress(device, self.verbose).stage("mapping", len(windows)) as advance:
            for tile in map_windows(job, cube, windows, device):
                yield tile
                advance()
