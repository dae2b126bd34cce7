import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

import gpuforest as gf
from gpuforest.io.atomic import atomic_output, check_outputs
from gpuforest.io.writers import map_writer, output_files, probability_writer, write_map
from gpuforest.scene import Legend, Scene
from tests.io import files

ROTATED = Affine(18, 24, 500_000, 24, -18, 5_800_000)
SCENE = Scene(np.empty((11, 7, 1)), crs=rasterio.CRS.from_string(files.UTM), transform=ROTATED)
NAMES = ("a, {b}\nlines = 1", "<é> & 100%", "=1+1")
COLORS = ((1, 2, 3), (4, 5, 6), (7, 8, 9))
TILES = [(rows, cols) for rows in np.s_[6:11, 0:6] for cols in np.s_[0:4, 4:7]]


@pytest.mark.parametrize("ids", [(1, 2, 5), (3, 9, 300)])
@pytest.mark.parametrize("suffix", [".tif", ".img", ".bip", ".png", ".npy"])
def test_a_map_reads_back_with_its_legend_and_grid(suffix, ids, tmp_path):
    class_map = np.random.default_rng(0).choice([0, *ids[1:]], (11, 7))
    path = tmp_path / f"map{suffix}"
    with map_writer(path, SCENE, Legend(ids, NAMES, COLORS)) as write:
        for tile in TILES:
            write(*tile, class_map[tile])
        assert not path.exists()
    read = gf.read_map(path)
    assert_array_equal(read.labels, class_map)
    assert (read.legend.ids, read.legend.names, read.crs) == (ids, NAMES, files.UTM)
    assert read.legend.colors == COLORS or (suffix, ids[-1]) == (".png", 300)
    assert_allclose(read.transform[:6], ROTATED[:6])
    assert set(tmp_path.iterdir()) <= set(output_files(path))


@pytest.mark.parametrize("suffix", [".tif", ".img", ".png", ".npy"])
def test_a_plain_map_gains_no_names_and_no_grid(suffix, tmp_path):
    write_map(tmp_path / f"map{suffix}", np.eye(11, 7) * 4, Scene(SCENE.cube), Legend((2, 4)))
    read = gf.read_map(tmp_path / f"map{suffix}")
    assert (read.legend.ids, read.legend.names, read.crs, read.transform) == ((2, 4), None, None, None)


def test_geotiff_as_a_gis_sees_it(tmp_path):
    path = tmp_path / "map.tif"
    (tmp_path / "map.tif.ovr").write_text("overviews of an earlier map")
    write_map(path, np.eye(11, 7), SCENE, Legend((1, 3), ("corn", "<b>"), COLORS[:2]))
    with rasterio.open(path) as file:
        assert (file.nodata, file.dtypes, file.profile["compress"]) == (0, ("uint8",), "deflate")
        assert file.colormap(1)[3] == (4, 5, 6, 255)
    names = [item.text for item in ElementTree.parse(tmp_path / "map.tif.aux.xml").iter("Category")]
    assert names == [None, "corn", None, "<b>"]
    assert not (tmp_path / "map.tif.ovr").exists()
    with rasterio.open(path, "r+") as file:
        file.update_tags(CLASS_NAMES="")
    assert gf.read_map(path).class_names == {1: "corn", 3: "<b>"}


def test_huge_ids_are_kept(tmp_path):
    write_map(tmp_path / "map.tif", np.eye(11, 7) * 3301010100 // 2, SCENE, Legend((1650505050,), ("oats",)))
    assert gf.read_map(tmp_path / "map.tif").class_names == {1650505050: "oats"}


@pytest.mark.parametrize("suffix", [".tif", ".bil", ".npy"])
def test_probabilities(suffix, tmp_path):
    shares = np.random.default_rng(0).random((11, 7, 3), np.float32)
    shares[2, 2] = np.nan
    with probability_writer(tmp_path / f"p{suffix}", SCENE, Legend((1, 2, 3), NAMES)) as write:
        for tile in TILES:
            write(*tile, shares[tile])
    assert_array_equal(gf.read_scene(tmp_path / f"p{suffix}").cube, shares)


def test_an_envi_map_leaves_another_files_header_alone(tmp_path):
    cube = files.write_envi(tmp_path / "line.bsq", files.random_cube())
    write_map(tmp_path / "line.img", np.eye(11, 7), SCENE, Legend((1,)))
    assert_array_equal(gf.read_scene(cube).cube, files.random_cube())
    assert_array_equal(gf.read_map(tmp_path / "line.img").labels, np.eye(11, 7))


def test_what_a_format_cannot_hold_is_refused_before_any_tile(tmp_path):
    sheared = Scene(SCENE.cube, crs=SCENE.crs, transform=Affine(30, 9, 0, 0, -30, 0))
    for writer, name, scene, message in [
        (map_writer, "m.img", sheared, "ENVI cannot hold the grid"),
        (probability_writer, "p.png", SCENE, "PNG holds only class ids"),
        (map_writer, "m.jpg", SCENE, r"one of \.tif, "),
    ]:
        with pytest.raises(ValueError, match=message), writer(tmp_path / name, scene, Legend((1,))):
            pytest.fail("work began")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".tif", ".img", ".png", ".npy"])
def test_an_interrupted_run_leaves_the_old_files(suffix, tmp_path):
    path = tmp_path / f"map{suffix}"
    write_map(path, np.eye(11, 7), SCENE, Legend((1,)))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt), map_writer(path, SCENE, Legend((2,))):
        raise KeyboardInterrupt
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on file size")
def test_a_full_disk_is_an_error(tmp_path):
    program = """
import resource, sys, numpy as np
from gpuforest.io.writers import write_map
from gpuforest.scene import Legend, Scene
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
class_map = np.random.default_rng(0).integers(1, 4, (300, 300))
for suffix in "tif", "img", "png", "npy":
    try:
        write_map(f"{sys.argv[1]}/map.{suffix}", class_map, Scene(class_map), Legend((1, 2, 3)))
    except OSError:
        print(suffix)
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert done.stdout.split() == ["tif", "img", "png", "npy"]
    assert not list(tmp_path.iterdir())


def test_outputs_are_checked(tmp_path):
    source = tmp_path / "in.tif"
    source.write_text("input")
    (tmp_path / "link.tif").symlink_to(source)
    (tmp_path / "hard.tif").hardlink_to(source)
    for names, message in [
        (["link.tif"], "one of the inputs"),
        (["hard.tif"], "one of the inputs"),
        (["a.tif", "./a.tif"], "two outputs"),
        (["nowhere/a.tif"], "does not exist"),
        ([""], "a folder"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            check_outputs([tmp_path / name for name in names], [source])


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private.txt"
    path.touch(0o600)
    with atomic_output(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
