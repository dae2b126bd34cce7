"""The memory budget, end to end on the simulated card."""

import gc
import re
import sys

import numpy as np
import pytest
from sklearn.datasets import load_wine

import gpuforest as gf
from gpuforest.runtime.budget import bytes_in, in_halving_batches
from gpuforest.runtime.device import Device, is_cupy, resolve_device

X, y = load_wine(return_X_y=True)


@pytest.fixture
def card(card):
    card.find_races = False  # the kernels' own tests look for those
    return card


def paper(**changes):
    settings = {
        "n_components": 6,
        "window_sizes": (3,),
        "n_scanning_trees": 3,
        "n_forests": 1,
        "n_random_trees": 4,
        "n_completely_random_trees": 30,
        "max_levels": 4,
        "early_stopping": False,
        "random_state": 0,
    }
    return gf.ADAEsGcForest(**settings | changes)


def test_running_out_of_memory_halves_the_batch_and_loses_no_item():
    def work(batch):
        if batch.stop - batch.start > (9 if batch.start < 16 else 2):
            raise MemoryError
        return list(range(batch.start, batch.stop))

    parts = in_halving_batches(work, 25, 16)
    assert [len(part) for part in parts] == [8, 8, 2, 2, 2, 2, 1]
    assert np.concatenate(parts).tolist() == list(range(25))
    with pytest.raises(MemoryError):
        in_halving_batches(lambda batch: work(slice(0, 99)), 25, 16)


def test_limits_that_overlap_leave_the_pools_own_in_place(card):
    card.pool_limit = 9000
    first, second = (resolve_device("cuda", memory_limit=limit).use() for limit in ("2kB", 5000))
    seen = []
    for step in (
        first.__enter__,
        second.__enter__,
        *(lambda job=job: job.__exit__(None, None, None) for job in (first, second)),
    ):
        step()
        seen.append(card.pool_limit)
    assert seen == [2000, 2000, 5000, 9000]


@pytest.mark.parametrize("squeeze", ["memory_limit", "a small card", "a budget that is wrong"])
def test_the_papers_method_gives_the_same_result_in_little_memory(card, corner, squeeze, monkeypatch):
    cube, train, _ = corner
    expected = paper(device="cpu").fit(cube, train).predict_proba(cube)
    limit = 700_000
    model = paper(device="cuda", memory_limit=limit if squeeze == "memory_limit" else None)
    if squeeze != "memory_limit":
        card.total_bytes = limit
    if squeeze == "a budget that is wrong":
        monkeypatch.setattr(Device, "budget", lambda device: 1 << 30)
    np.testing.assert_array_equal(model.fit(cube, train).predict_proba(cube), expected)
    assert card.peak_bytes <= limit
    assert 0 < bytes_in(model.model_.cascade, is_cupy) < bytes_in(model.model_.cascade)
    assert card.pool_limit == 0


def test_with_room_the_scene_goes_up_once_and_the_model_stays_there(card, pines):
    cube, train = pines.cube[14:44, :30], pines.labels[14:44, :30]
    model = paper(device="cuda", max_levels=1).fit(cube, train)
    assert cube.nbytes < card.uploaded_bytes < 1.7 * cube.nbytes
    assert bytes_in(model.model_, is_cupy) == bytes_in(model.model_)
    card.reset_counts()
    class_map = model.predict(cube)
    assert cube.nbytes < card.uploaded_bytes < 1.1 * cube.nbytes
    assert card.downloaded_bytes < 2 * class_map.nbytes


def test_a_model_larger_than_the_limit_still_maps(card, corner):
    cube, train, _ = corner
    model = paper(device="cpu", n_completely_random_trees=200, max_levels=5).fit(cube, train)
    expected, limit = model.predict(cube[:8]), bytes_in(model.model_) * 3 // 4
    model.set_params(device="cuda", memory_limit=limit)
    np.testing.assert_array_equal(model.predict(cube[:8]), expected)
    assert card.peak_bytes <= limit


@pytest.mark.parametrize(
    ("model", "n_cubes"), [(paper(max_levels=1), 1.5), (gf.ContextForest(n_estimators=3, n_components=2), 3)]
)
def test_a_tile_too_large_for_the_card_is_mapped_in_parts(card, corner, model, n_cubes):
    cube, train, _ = corner
    model, tall = model.set_params(device="cpu", random_state=0).fit(cube, train), np.tile(cube, (48, 1, 1))
    expected = model.predict(tall)
    card.total_bytes = int(tall.nbytes * n_cubes)
    np.testing.assert_array_equal(model.set_params(device="cuda").predict(tall), expected)


@pytest.mark.parametrize(
    ("kind", "limit", "job"),
    [
        (gf.RandomForestClassifier, 1, "a fit on 21,025 rows of 200 features"),
        (gf.CascadeForestClassifier, 15, "a fit on 21,025 rows of 200 features"),
        (gf.ContextForest, 20, r"the PCA of a cube of shape \(145, 145, 200\)"),
        (lambda **limit: gf.ADAEsGcForest(patch_size=7, **limit), 100, "a fit on 10,249 labelled pixels"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_any_tree_with_its_size(card, pines, kind, limit, job):
    model = kind(memory_limit=f"{limit}MB")
    data = (pines.cube.reshape(-1, 200), pines.labels.ravel()) if hasattr(model, "score") else (pines,)
    with pytest.raises(MemoryError, match=f"{job} needs at least .* raise memory_limit") as refusal:
        model.fit(*data)
    assert int(re.search(r"at least (\d+) MB", str(refusal.value))[1]) > limit
    assert set(card.launches) <= {"_find_ranges", "_multiply_bands", "_add_runs"}  # those of the PCA


@pytest.mark.parametrize(
    ("kind", "limit", "job"),
    [
        (gf.RandomForestClassifier, 1, "a fit on 21,025 rows of 200 features"),
        (
            lambda **settings: gf.ExtraTreesClassifier(5000, **settings),
            100,
            "growing 5,000 trees on 21,025 samples",
        ),
        (gf.CascadeForestClassifier, 8, "a fit on 21,025 rows of 200 features"),
        (
            lambda **settings: gf.ADAEsGcForest(patch_size=7, **settings),
            100,
            "a fit on 10,249 labelled pixels",
        ),
    ],
)
def test_the_limit_holds_on_a_cpu_too(pines, kind, limit, job):
    model = kind(memory_limit=f"{limit}MB", device="cpu")
    data = (pines.cube.reshape(-1, 200), pines.labels.ravel()) if hasattr(model, "score") else (pines,)
    with pytest.raises(
        MemoryError, match=f"{job} needs .* limit is {limit} MB: raise memory_limit"
    ) as refusal:
        model.fit(*data)
    assert int(re.search(r"at least ([\d,]+) MB", str(refusal.value))[1].replace(",", "")) > limit


def test_a_cpu_fit_within_its_limit_gives_the_same_forest():
    free, held = (
        gf.RandomForestClassifier(device="cpu", memory_limit=limit, random_state=0).fit(X, y)
        for limit in (None, "1MB")
    )
    np.testing.assert_array_equal(held.predict_proba(X), free.predict_proba(X))


def test_a_hundred_fits_leave_memory_flat_without_the_garbage_collector(card):
    model, live = gf.RandomForestClassifier(1, max_depth=2, random_state=0, device="cuda"), []
    gc.disable()
    try:
        for _ in range(100):
            model.fit(X[::6], y[::6]).predict(X[:5])
            live.append(card.live_bytes)
        del model
        assert (len(set(live)), card.live_bytes) == (1, 0)
    finally:
        gc.enable()


def test_the_papers_method_leaves_only_its_model_behind(card, corner):
    gc.disable()
    try:
        model = paper(device="cuda", max_levels=2, memory_limit="1MB").fit(*corner[:2])
        model.predict(corner[0])
        del model
        assert card.live_bytes == 0
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not tell its memory")
def test_with_no_limit_a_fit_that_no_machine_could_hold_is_refused():
    labels = np.r_[np.ones(1_000_000, int), np.arange(2, 4002)].reshape(-1, 1000)
    cube = np.random.default_rng(0).random((*labels.shape, 2), np.float32)
    with pytest.raises(MemoryError, match=r"1,004,000 labelled pixels needs at least .* this machine has"):
        gf.ADAEsGcForest(device="cpu").fit(cube, labels)
