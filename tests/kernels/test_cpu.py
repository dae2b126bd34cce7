import pytest

from gpuforest.kernels import cpu


def double(value):
    return 2 * value


def test_code_still_compiles_with_nowhere_to_cache_it(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    cpu._warn_of_no_cache.cache_clear()
    with pytest.warns(UserWarning, match="set NUMBA_CACHE_DIR"):
        assert cpu.entry(double)(4) == 8
