"""The part of a scene that is unlike any training label: how large it is, and its class in the map."""

from collections.abc import Iterator

import numpy as np

from gpuforest.estimators.scene_mapper import SceneMapper
from gpuforest.estimators.tile_mapping import MappedTile
from gpuforest.io.writers import Write
from gpuforest.scene import Cube, Legend
from gpuforest.scene.bands import complete_spectra
from gpuforest.scene.labels import id_dtype
from gpuforest.scene.palette import legend_colors

_NAME, _COLOR = "novel", (255, 0, 255)
_MOST_SAMPLED = 2000


class NovelGround:
    def __init__(self, model: SceneMapper, cube: Cube, written: bool, rejected: bool) -> None:
        self._cube, self._rejected, self.is_mapped = cube, rejected, written or rejected
        self._novelty = model.fitted_novelty() if self.is_mapped else model.novelty_
        self.legend = _with_novel(model.legend_) if rejected else model.legend_
        self._n_novel = self._n_pixels = 0

    def marked(self, mapped: Iterator[MappedTile], write: Write | None) -> Iterator[MappedTile]:
        """The same tiles, once their novelty is counted, written and, if so wanted, made a class."""
        own = self.legend.ids[-1]
        for tile in mapped:
            assert tile.novelty is not None
            novel = tile.novelty > 1
            self._n_novel += int(novel.sum())
            self._n_pixels += int(np.count_nonzero(tile.classes))
            if write is not None:
                write(*tile.window.slices, tile.novelty[:, :, np.newaxis])
            yield (
                tile._replace(classes=np.where(novel, id_dtype(own).type(own), tile.classes))
                if self._rejected
                else tile
            )

    def share(self) -> float | None:
        """Of the mapped pixels, or else of a sample of the scene. None if the model cannot tell."""
        if self.is_mapped or self._novelty is None:
            return self._n_novel / self._n_pixels if self._n_pixels else None
        sample = complete_spectra(self._cube)
        return (
            float(np.mean(self._novelty.of(sample[:: len(sample) // _MOST_SAMPLED + 1]) > 1))
            if len(sample)
            else None
        )


def _with_novel(legend: Legend) -> Legend:
    names = legend.names or tuple(map(str, legend.ids))
    name = _NAME + " (unlike any label)" * (_NAME in map(str.casefold, names))
    return Legend((*legend.ids, max(legend.ids) + 1), (*names, name), (*legend_colors(legend), _COLOR))
