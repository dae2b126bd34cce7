import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest as gf


def scanner(window_sizes=(3,), **settings):
    return gf.MultiGrainedScanner(window_sizes, **{"n_estimators": 30, "random_state": 0} | settings)


def spikes(places, signs):
    """Quiet rows of 12, each with one spike."""
    table = np.random.default_rng(len(places)).normal(0, 0.1, (len(places), 12))
    table[np.arange(len(places)), places] += 5 * np.asarray(signs)
    return table


SIGNS = np.tile([-1, 1], 100)
TABLE = spikes(np.arange(200) // 2 % 4 + 2, SIGNS)


@pytest.mark.parametrize(
    ("sizes", "stride", "n_windows"),
    [(3, 1, 10), ((3, 5), 1, 18), ((3, 5), 4, 5), ((12, 40), 1, 1), (1, 50, 1)],
)
def test_two_class_vectors_for_each_window(sizes, stride, n_windows):
    model = scanner(sizes, stride=stride).set_output(transform="pandas")
    vectors = model.fit_transform(pd.DataFrame(TABLE), SIGNS)
    assert vectors.shape == (200, n_windows * 2 * 2)
    assert_allclose(vectors.to_numpy().reshape(-1, 2).sum(axis=1), 1, atol=1e-6)


def test_a_pattern_is_known_at_a_place_where_it_never_was():
    vectors = scanner().fit(TABLE, SIGNS).transform(spikes([9] * 20, [1] * 20))
    for forest in vectors.reshape(20, 2, 10, 2)[..., 1].mean(axis=0):
        assert forest[7:].min() > 0.85
        assert forest[:7] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("copies", [1, 3])
def test_no_row_is_handed_its_own_label(copies):
    random = np.random.default_rng(0)
    table = np.tile(random.normal(size=(300, 12)), (copies, 1))
    labels = np.tile(random.integers(2, size=300), copies)
    model = scanner((4, 10))
    vectors = model.fit_transform(table, labels)
    guesses = vectors.reshape(len(table), -1, 2).mean(axis=1).argmax(axis=1)
    assert (guesses == labels).mean() < 0.6
    mixed = model.transform(np.concatenate([table[::-1], table + 0.3]))
    assert_array_equal(mixed[: len(table)], vectors[::-1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"window_sizes": ()}, "at least 1 size"), ({"window_sizes": (3, 0)}, "window_sizes.*got 0")],
)
def test_bad_windows_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        scanner(**settings).fit(TABLE, SIGNS)
