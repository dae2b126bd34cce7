"""The public sample files."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

import gpuforest as gf
from gpuforest.io.summary import summarize

REFUSED = {
    "README.md": "cannot be read as a raster",
    "Salinas_corrected_TRUNCATED.mat": "truncated",
    "pixels.npz": "X, y|whole numbers",
    "splits.npz": "dase_train, dase_test.*choose",
    "testfile1.mat": "choose",
}


def test_every_file_opens_or_is_refused_with_its_cause(data):
    for path in filter(lambda path: path.is_file(), data.rglob("*")):
        if path.name in REFUSED:
            with pytest.raises((ValueError, OSError), match=REFUSED[path.name]):
                summarize(path)
        else:
            assert summarize(path)["kind"] in ("cube", "classes", "vector")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_envi_values_equal_those_of_gdal(data):
    paths = [path for path in (data / "formats/envi").iterdir() if path.suffix != ".hdr"]
    assert len(paths) == 8
    for path in paths:
        scene = gf.read_scene(path)
        with rasterio.open(path) as file:
            expected = file.read().transpose(1, 2, 0)[:, :, scene.kept_bands]
        present = ~np.isnan(scene.cube)
        assert present.mean() > 0.2
        assert_array_equal(scene.cube[present], expected[present])


def test_aviris_fill_lies_where_its_classification_has_no_data(data):
    stem = data / "formats/envi/ang20150422t163638_corr_v1e_img_4000-4010_550-560"
    scene = gf.read_scene(f"{stem}.hdr", f"{stem}_class.hdr")
    assert_array_equal(np.isnan(scene.cube).any(axis=2), scene.labels == 0)
    assert scene.class_names[1] == "Azurite WS316 s06av95a=a"


def test_potsdam_loses_six_bands_and_no_pixel(data):
    scene = gf.read_scene(
        data / "enmap_potsdam/cube.tif", data / "enmap_potsdam/points.gpkg", label_field="level_2"
    )
    assert scene.cube.shape == (192, 160, 218)
    assert_array_equal(np.isnan(scene.cube).any(axis=2), np.isnan(scene.cube).all(axis=2))
    assert sum(scene.label_counts.pixels) + scene.label_counts.outside == 120


def test_landsat_polygons_agree_with_their_raster(data):
    folder = data / "formats/landsat"
    polygons = gf.open_scene(folder / "lsat7_2000_*.tif", folder / "landsat96_polygons.shp")
    raster = gf.open_scene(folder / "lsat7_2000_*.tif", folder / "landsat96_labelled_pixels.tif")
    inside = polygons.labels > 0
    assert polygons.cube.shape == (443, 489, 6)
    assert np.mean(polygons.labels[inside] == raster.labels[inside]) > 0.99
