import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest as gf
from gpuforest.context.features import REACH
from gpuforest.runtime.device import is_cupy, to_host
from gpuforest.scene.tiles import tiles


def model(**settings):
    return gf.ContextForest(**{"n_estimators": 30, "device": "cpu", "random_state": 0} | settings)


def accuracy(test, class_map):
    return gf.evaluate(test, class_map).overall_accuracy


def synthetic(field_size, noise, shape=(60, 72)):
    """Square fields of three classes, and a training and a test half that lie side by side."""
    random = np.random.default_rng(0)
    fields = random.integers(1, 4, (shape[0] // field_size + 1, shape[1] // field_size + 1))
    labels = fields.repeat(field_size, 0).repeat(field_size, 1)[: shape[0], : shape[1]]
    cube = 10 + np.eye(4, 5)[labels] + random.normal(0, noise, (*shape, 5))
    left = np.indices(shape)[1] < shape[1] // 2
    return cube.astype(np.float32), labels * left, labels * ~left


def sides(rows=12, cols=10, bands=5):
    labels = np.tile(1 + (np.arange(cols) >= cols // 2), (rows, 1))
    return 50.0 * labels[..., np.newaxis] + np.random.default_rng(0).random((rows, cols, bands)), labels


def test_context_is_used_where_fields_are_large():
    cube, train, test = synthetic(field_size=12, noise=1)
    by_pixel = accuracy(test, cube[..., 1:4].argmax(axis=2) + 1)  # the best that one pixel allows
    assert by_pixel < 0.67
    assert accuracy(test, model().fit(cube, train).predict(cube)) > 0.85


def test_context_gives_way_where_fields_are_small():
    cube, train, test = synthetic(field_size=3, noise=0.7)
    chosen, trees_only = (model(context=context).fit(cube, train) for context in ("auto", 1))
    assert chosen.context_ < 0.6
    assert accuracy(test, chosen.predict(cube)) > accuracy(test, trees_only.predict(cube)) + 0.05


@pytest.mark.parametrize("context", ["auto", 0, 0.5, 1])
def test_the_estimate_and_the_probabilities_hold_on_new_ground(context):
    cube, train, test = synthetic(field_size=1, noise=0.5)
    trained = model(context=context).fit(cube, train)
    probabilities, class_map = trained.predict_proba(cube), trained.predict(cube)
    assert context in ("auto", trained.context_)
    assert trained.blocked_accuracy_.overall_accuracy == pytest.approx(accuracy(test, class_map), abs=0.06)
    assert gf.metrics.calibration_error(test, probabilities, trained.classes_) < 0.06
    assert_allclose(probabilities.sum(axis=2), 1, atol=1e-5)
    assert_array_equal(trained.classes_[probabilities.argmax(axis=2)], class_map)


def test_the_estimate_is_not_fooled_by_location():
    """Patches with meaningless labels: a random split can be learned, and new ground cannot."""
    random = np.random.default_rng(0)
    labels = random.integers(1, 5, (12, 12)).repeat(6, 0).repeat(6, 1)
    cube = random.normal(size=(12, 12, 8)).repeat(6, 0).repeat(6, 1) + random.normal(0, 0.1, (72, 72, 8))
    train, test = gf.splits.random_split(labels, 0.2, random_state=0)
    trained = model(context=1).fit(cube, train)
    assert accuracy(test, trained.predict(cube)) > 0.95
    assert trained.blocked_accuracy_.overall_accuracy < 0.4


def test_fields_wider_than_a_block_are_also_held_out_whole():
    """Each field has a spectrum of its own, and a meaningless label."""
    random, field = np.random.default_rng(0), np.pad(np.ones((60, 6), int), ((0, 1), (0, 1)))
    labels = np.kron(random.integers(1, 5, (2, 20)), field)
    cube = random.normal(size=(2, 20, 8)).repeat(61, 0).repeat(7, 1) + random.normal(0, 0.1, (122, 140, 8))
    trained = model().fit(cube, labels)
    assert trained.blocked_accuracy_.overall_accuracy > 0.8
    assert trained.field_accuracy_.overall_accuracy < 0.45


def test_scattered_points_are_held_out_by_the_fields_that_they_mark():
    random = np.random.default_rng(0)
    labels = random.integers(1, 5, (6, 6)).repeat(30, 0).repeat(30, 1)
    cube = random.normal(size=(6, 6, 8)).repeat(30, 0).repeat(30, 1) + random.normal(0, 0.1, (180, 180, 8))
    trained = model().fit(cube, gf.splits.count_split(labels, 100, random_state=0).train)
    assert trained.blocked_accuracy_.overall_accuracy > 0.5
    assert trained.field_accuracy_.interval[0] < 0.25 < trained.field_accuracy_.interval[1] < 0.6


def test_a_class_in_one_place_is_named_and_still_learned():
    cube, train, _ = synthetic(field_size=6, noise=0.1)
    cube[2:4, 2:4, 4], train[2:4, 2:4] = 15, 70
    trained = model().fit(cube, train)
    assert trained.blocked_accuracy_.untested_classes == (70,)
    assert trained.blocked_accuracy_.n_pixels == np.count_nonzero(train) - 4
    assert (trained.predict(cube)[2:4, 2:4] == 70).all()


def test_without_validation_the_trees_lead_beside_the_labels():
    cube, train, test = synthetic(field_size=12, noise=0.2)
    few, _ = gf.splits.count_split(train, 5, random_state=0)
    for trained in (model().fit(cube, few), model(n_folds=None).fit(cube, train)):
        assert trained.blocked_accuracy_ is trained.field_accuracy_ is None
        assert trained.context_ > 0.9
        assert accuracy(test, trained.predict(cube)) > 0.8


def test_max_samples_shrinks_the_model_and_spares_a_rare_class():
    cube, train, _ = synthetic(field_size=6, noise=0.3)
    cube[30, 30, 4], train[30, 30] = 20, 4
    few, every = (model(max_samples=most, context=1, n_folds=None).fit(cube, train) for most in (100, None))
    assert len(pickle.dumps(few.model_.trees.forest)) < len(pickle.dumps(every.model_.trees.forest)) / 3
    assert few.predict(cube)[30, 30] == 4


@pytest.mark.parametrize("context", [0, 0.5, 1])
def test_tiles_holes_threads_and_storage_change_nothing(context):
    cube, train, _ = synthetic(field_size=40, noise=0.3, shape=(14, 3 * REACH))
    holes = np.random.default_rng(0).random(train.shape) < 0.01
    holes[:5, 20:70] = True
    cube[holes, 2] = np.nan
    trained = model(context=context).fit(cube, train)
    whole = trained.predict_proba(cube)
    assert_array_equal(whole.any(axis=2), ~holes)
    assert accuracy(train * ~holes, trained.predict(cube)) > 0.97
    for tile in trained.map_tiles(cube, tiles(cube.shape, 11), probabilities=True):
        assert_array_equal(tile.probabilities, whole[tile.window.slices])
    masked = np.ma.array(np.asfortranarray(np.nan_to_num(cube, nan=-9999)), mask=np.isnan(cube))
    other = model(context=context, n_jobs=3).fit(masked, train).set_params(memory_limit="200kB")
    assert_array_equal(pickle.loads(pickle.dumps(other)).predict_proba(masked), whole)
    assert not trained.predict(cube * np.nan).any()


def test_the_place_of_a_pixel_plays_no_part():
    cube, train, _ = synthetic(field_size=12, noise=0.5)
    trained = model(context=0.5).fit(cube, train)
    moved = np.pad(cube, ((7, 0), (500, 3), (0, 0)), constant_values=np.nan)
    assert_array_equal(trained.predict_proba(moved)[7:, 500:-3], trained.predict_proba(cube))


def test_labels_in_several_tiles_get_the_features_that_mapping_does():
    cube, train, test = synthetic(field_size=1, noise=1, shape=(4, 1100))
    trained = model(context=1, n_folds=None).fit(cube, train + test)
    assert_allclose(trained.predict_proba(cube).max(axis=2), 1, atol=0.02)
    assert_array_equal(trained.predict(cube), train + test)


@pytest.mark.parametrize("context", [0, 1])
class TestOddInput:
    @pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 3), (2, 1, 3), (1, 30, 1), (90, 2, 4), (3, 4, 300)])
    def test_tiny_scenes(self, shape, context):
        cube, labels = sides(*shape)
        assert_array_equal(model(context=context, n_estimators=1).fit(cube, labels).predict(cube), labels)

    @pytest.mark.parametrize("ids", [(255, 256), (2**32 - 1, 5), (4, 4)])
    def test_class_ids_are_kept(self, ids, context):
        cube, labels = sides(30, 30)
        labels = np.array([0, *ids])[labels]
        assert_array_equal(model(context=context).fit(cube, labels).predict(cube), labels)

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e60, 0), (1, 1e11), (1, -75.5), (-1, 0)])
    def test_the_unit_of_the_values_does_not_matter(self, scale, offset, context):
        cube, labels = sides()
        cube = cube * scale + offset
        assert_array_equal(model(context=context).fit(cube, labels).predict(cube), labels)

    def test_unsigned_values_do_not_wrap(self, context):
        cube, train, _ = synthetic(field_size=6, noise=0.3, shape=(24, 24))
        whole = (cube * 5000).astype(np.uint16)
        maps = [
            model(context=context).fit(each, train).predict(each) for each in (whole, whole.astype(float))
        ]
        assert_array_equal(*maps)

    @pytest.mark.filterwarnings("error")
    def test_constant_bands(self, context):
        cube, labels = sides(30, 30)
        cube[:, :, 1:] = 7
        assert_array_equal(model(context=context).fit(cube, labels).predict(cube), labels)
        cube[:], labels[:, 2:] = 7, 2
        assert (model(context=context).fit(cube, labels).predict(cube) == 2).all()

    def test_pixels_without_neighbours(self, context):
        cube, labels = sides()
        alone = np.indices(labels.shape).sum(axis=0) % 2 == 0
        cube[~alone] = np.nan
        assert_array_equal(model(context=context).fit(cube, labels).predict(cube), labels * alone)


@pytest.mark.parametrize("name", sorted(model().get_params().keys() - {"verbose", "memory_limit"}))
def test_every_parameter_is_checked(name):
    for value in ("wrong", -7.5, 3.0):
        with pytest.raises(ValueError, match=f"{name}.*{value}"):
            model(**{name: value}).fit(*sides())


def test_a_gpu_trains_and_maps_as_the_cpu_does(gpu):
    cube, train, test = synthetic(field_size=8, noise=0.3, shape=(26, 50))
    cube[3:6, 4:9] = np.nan
    settings = {"n_estimators": 4, "n_components": 2, "context": 0.5, "n_folds": 2, "max_samples": 150}
    on_cpu = model(**settings).fit(cube, train)
    on_gpu = model(**settings, device=gpu.name).fit(gpu.put(cube), gpu.put(train))
    assert on_gpu.blocked_accuracy_.overall_accuracy == pytest.approx(
        on_cpu.blocked_accuracy_.overall_accuracy, abs=0.1
    )
    probabilities = on_gpu.predict_proba(gpu.put(cube))
    assert is_cupy(probabilities)
    on_gpu.set_params(device="cpu")
    assert np.isclose(to_host(probabilities), on_gpu.predict_proba(cube), atol=1e-5).mean() >= 0.999
    assert accuracy(test, on_gpu.predict(cube)) == pytest.approx(
        accuracy(test, on_cpu.predict(cube)), abs=0.05
    )


def test_a_tile_goes_up_once_and_only_its_map_comes_down(card):
    cube, train, _ = synthetic(field_size=8, noise=0.3, shape=(26, 50))
    trained = model(n_estimators=2, n_components=2, context=0.5).fit(cube, train).set_params(device="cuda")
    trained.predict(cube[:4, :4])  # takes the model up
    card.reset_counts()
    class_map = trained.predict(cube)
    assert cube.nbytes <= card.uploaded_bytes < 1.1 * cube.nbytes
    assert card.downloaded_bytes < class_map.nbytes + 100


def test_a_small_gpu_maps_in_pieces_and_gives_the_same(card):
    cube, train, _ = synthetic(field_size=8, noise=0.3, shape=(400, 8))
    trained = model(n_estimators=2, n_components=2, context=0.5).fit(cube, train)
    expected = trained.predict(cube)
    trained.set_params(device="cuda").predict(cube[:2])
    card.reset_counts()
    trained.set_params(memory_limit="500kB")
    assert (trained.predict(cube) == expected).mean() >= 0.999
    assert card.peak_bytes <= 5e5
    assert sum(count for name, count in card.launches.items() if "edges" in name) > 4


def test_place_trees_that_fail_on_held_out_blocks_lose_their_say():
    cube, train, test = synthetic(field_size=12, noise=1)
    chosen, trees_only = (model(context=context).fit(cube, train) for context in ("auto", 1))
    assert accuracy(test, chosen.predict(cube)) > max(accuracy(test, trees_only.predict(cube)) + 0.05, 0.9)
