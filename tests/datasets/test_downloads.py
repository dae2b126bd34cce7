import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuforest as gf
from gpuforest.datasets import downloads
from tests.io.files import random_cube, truncate, write_mat

LABELS = np.arange(77, dtype=np.uint8).reshape(11, 7) % 10


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder on a loopback server, behind a mirror that lacks the files and one that has wrong ones."""
    root = tmp_path / "server"
    (root / "good").mkdir(parents=True)
    (root / "wrong").mkdir()
    for scene in "SALINAS", "PAVIA":
        stand_ins = []
        for file, array in zip(getattr(downloads, scene), (random_cube(), LABELS), strict=True):
            content = write_mat(root / "good" / file.name, values=array).read_bytes()
            (root / "wrong" / file.name).write_text("<html>Please log in</html>")
            stand_ins.append(replace(file, sha256=hashlib.sha256(content).hexdigest()))
        monkeypatch.setattr(downloads, scene, tuple(stand_ins))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirrors = [
            f"http://127.0.0.1:{server.server_port}/{name}/{{name}}" for name in ("none", "wrong", "good")
        ]
        monkeypatch.setattr(downloads, "MIRRORS", mirrors)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GPUFOREST_DATA_HOME", str(tmp_path / "home"))
        yield root / "good"
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "ninth"), [("salinas", "Soil_vinyard_develop"), ("pavia_university", "Shadows")]
)
def test_the_first_good_mirror_is_used_once(name, ninth, served, monkeypatch):
    load = getattr(gf.datasets, f"load_{name}")
    scene = load()
    assert_array_equal(scene.cube, random_cube())
    assert scene.class_names[9] == ninth
    monkeypatch.setattr(downloads, "MIRRORS", [])
    assert_array_equal(load().labels, LABELS)


def test_files_fetched_by_hand_are_checked_and_never_replaced(served):
    assert_array_equal(gf.datasets.load_salinas(served, download_if_missing=False).labels, LABELS)
    partial_download = truncate(served / "Salinas_gt.mat").read_bytes()
    with pytest.raises(ValueError, match=r"Salinas_gt\.mat is incomplete"):
        gf.datasets.load_salinas(served)
    assert (served / "Salinas_gt.mat").read_bytes() == partial_download


def test_failure_says_why_and_what_to_do(served, tmp_path):
    with pytest.raises(FileNotFoundError, match="is missing; fetch it by hand"):
        gf.datasets.load_pavia_university(download_if_missing=False)
    (served / "PaviaU.mat").unlink()
    with pytest.raises(FileNotFoundError, match=r"HTTP 404.*wrong SHA-256.*by hand from .* into .*home"):
        gf.datasets.load_pavia_university()
    assert not list((tmp_path / "home").iterdir())


def test_the_real_label_files_have_the_listed_hashes(data):
    for file in downloads.SALINAS[1], downloads.PAVIA[1]:
        assert hashlib.sha256((data / "label_maps" / file.name).read_bytes()).hexdigest() == file.sha256
