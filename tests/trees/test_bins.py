import numpy as np
import pytest

from gpuforest.trees.bins import fit_bins
from gpuforest.trees.views import MISSING, blend
from tests.trees.cases import CPU, awkward_table


@pytest.mark.parametrize("given", [np.ascontiguousarray, np.asfortranarray, np.float64, lambda X: X[::-2]])
@pytest.mark.parametrize("n_rows", [1, 7, 3001])
def test_a_bin_is_the_count_of_edges_below_the_value(given, n_rows):
    bins = fit_bins(awkward_table(2000, 4)[0], CPU)
    table = given(np.vstack([awkward_table(n_rows, 4, seed=1)[0], bins.edges.T[:3].clip(max=1e38)]))
    expected = np.stack([np.searchsorted(*pair) for pair in zip(bins.edges, table.T, strict=True)], axis=1)
    np.testing.assert_array_equal(bins.encode(table, CPU), np.where(np.isnan(table), MISSING, expected))
    assert (np.diff(bins.positions, axis=1) > 0).all()


@pytest.mark.parametrize(
    "values",
    [
        np.arange(255),
        np.exp(np.arange(255) / 3),
        1 + np.arange(200) * np.finfo(np.float32).eps,
        np.array([-3e38, 0, 1e-40, 3e38]),
    ],
)
def test_up_to_255_values_keep_a_bin_each(values):
    column = np.repeat(values, np.arange(len(values)) % 5 * 20 + 1).astype(np.float32)[:, None]
    np.testing.assert_array_equal(
        np.unique(fit_bins(column, CPU).encode(column, CPU)), np.arange(len(values))
    )


def test_neither_a_heavy_tails_bulk_nor_a_rare_classs_votes_are_lost():
    rng = np.random.default_rng(0)
    rare = np.where(np.arange(20_000) < 40, rng.uniform(0.3, 1, 20_000), rng.uniform(0, 0.01, 20_000))
    table = np.stack([rng.lognormal(0, 4, 20_000), rare], axis=1).astype(np.float32)
    encoded = fit_bins(table, CPU).encode(table, CPU)
    assert np.bincount(encoded[:, 0]).max() < 200
    assert len(np.unique(encoded[:40, 1])) > 20


def test_blending_bins():
    values, partners, mixes = np.array(
        [[10, 20, 128], [10, 20, 0], [0, 254, 256], [255, 3, 256], [3, 255, 0]]
    ).T
    assert blend(values, partners, mixes).tolist() == [15, 10, 254, MISSING, MISSING]
