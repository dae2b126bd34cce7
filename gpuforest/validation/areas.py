"""How much ground a scene's pixels cover."""

from collections.abc import Callable

import numpy as np
import scipy

from gpuforest.scene import Scene

_NODES = 129  # pixels measured along each side; the rest are interpolated
_TRUE_ENOUGH = 0.01  # a projection within this of the true area, as UTM is, keeps its own pixel size
_EARTH_CENTRED = "EPSG:4978"


def pixel_hectares(scene: Scene) -> Callable[[slice], np.ndarray] | None:
    """A function from a run of rows to the area of each of their pixels; None with no CRS and transform."""
    if scene.transform is None or not scene.crs:
        return None
    from rasterio.crs import CRS

    crs, (n_rows, n_cols) = CRS.from_user_input(scene.crs), scene.cube.shape[:2]
    rows, cols = (np.linspace(0, max(size - 1, 1), min(size + 1, _NODES)) for size in (n_rows, n_cols))
    measured = _on_ellipsoid(scene, rows, cols)
    if crs.is_projected:
        a, b, _, d, e, _ = scene.transform[:6]
        nominal = abs(a * e - b * d) * crs.linear_units_factor[1] ** 2 / 1e4
        if measured is None or (np.abs(measured / nominal - 1) < _TRUE_ENOUGH).all():
            return lambda strip: np.broadcast_to(nominal, (strip.stop - strip.start, n_cols))
    if measured is None:
        return None
    across = scipy.interpolate.make_interp_spline(cols, measured, k=1, axis=1)(np.arange(n_cols))
    down = scipy.interpolate.make_interp_spline(rows, across, k=1)
    return lambda strip: down(np.arange(strip.start, strip.stop))


def _on_ellipsoid(scene: Scene, rows: np.ndarray, cols: np.ndarray) -> np.ndarray | None:
    """The hectares of the pixels at these rows and columns, or None if some have no place on the Earth."""
    from rasterio import Env, warp
    from rasterio._err import CPLE_BaseError

    a, b, left, d, e, top = scene.transform[:6]
    # The middles of a pixel's four sides, as points in space: neither poles nor the date line matter there.
    down = rows[:, None, None] + [0.5, 0.5, 0, 1]
    across = cols[None, :, None] + [0, 1, 0.5, 0.5]
    x, y = (a * across + b * down + left).ravel(), (d * across + e * down + top).ravel()
    try:
        with Env():
            points = np.array(warp.transform(scene.crs, _EARTH_CENTRED, x, y, np.zeros(len(x))))
    except CPLE_BaseError:
        return None
    if not np.isfinite(points).all():
        return None
    west, east, north, south = points.T.reshape(len(rows), len(cols), 4, 3).transpose(2, 0, 1, 3)
    return np.linalg.norm(np.cross(east - west, south - north), axis=2) / 1e4
