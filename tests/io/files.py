"""Small files for tests, written without gpuforest's own writers."""

import json
import warnings

import h5py
import numpy as np
import pyogrio
import rasterio
import scipy.io
import shapely
from rasterio.transform import Affine

UTM = "EPSG:32633"
GRID = Affine(30, 0, 500_000, 0, -30, 5_800_000)
MAP_INFO = "{UTM, 1, 1, 500000, 5800000, 30, 30, 33, North, WGS-84}"


def random_cube(shape=(11, 7, 5), dtype="int16", seed=0):
    return np.random.default_rng(seed).integers(1, 5000, shape).astype(dtype)


def write_envi(path, cube, interleave="bsq", order="<", offset=0, **fields):
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    path.write_bytes(b"x" * offset + cube.transpose(axes).astype(cube.dtype.newbyteorder(order)).tobytes())
    fields = {
        "samples": cube.shape[1],
        "lines": cube.shape[0],
        "bands": cube.shape[2],
        "header offset": offset,
        "data type": {"uint8": 1, "int16": 2, "float32": 4, "uint16": 12}[cube.dtype.name],
        "interleave": interleave,
        "byte order": int(order == ">"),
    } | {key.replace("_", " "): value for key, value in fields.items()}
    lines = [
        f"{key} = " + ("{" + ", ".join(map(str, value)) + "}" if isinstance(value, list) else str(value))
        for key, value in fields.items()
    ]
    path.with_suffix(".hdr").write_text("\n".join(["ENVI", *lines, ""]), "utf-8")
    return path


def write_raster(path, cube, driver="GTiff", crs=UTM, transform=GRID, **options):
    cube = np.atleast_3d(cube)
    rows, cols, bands = cube.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rasterio.open(
            path, "w", driver, cols, rows, bands, crs, transform, cube.dtype, **options
        ) as file:
            file.write(cube.transpose(2, 0, 1))
    return path


def write_mat(path, **arrays):
    scipy.io.savemat(path, arrays, do_compression=True)
    return path


def write_mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            dataset = file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
            dataset.attrs["MATLAB_class"] = np.bytes_(array.dtype.name.replace("float64", "double"))
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def write_numpy(path, *array, **arrays):
    (np.savez if arrays else np.save)(path, *array, **arrays)
    return path


def file_per_band(folder, cube):
    for band in range(cube.shape[2]):
        write_raster(folder / f"band{band + 1}.tif", cube[:, :, band])
    return folder / "band*.tif"


FORMATS = {
    "bsq": lambda folder, cube: write_envi(folder / "c.img", cube),
    "bil": lambda folder, cube: write_envi(folder / "c.bil", cube, "bil"),
    "bip by header": lambda folder, cube: write_envi(folder / "c", cube, "bip").with_suffix(".hdr"),
    "big-endian": lambda folder, cube: write_envi(folder / "c.dat", cube, "bil", ">"),
    "header offset": lambda folder, cube: write_envi(folder / "c.raw", cube, offset=101),
    "geotiff": lambda folder, cube: write_raster(folder / "c.tif", cube),
    "tiled geotiff": lambda folder, cube: write_raster(
        folder / "c.tif", cube, tiled=True, blockxsize=16, blockysize=16, compress="lzw", interleave="band"
    ),
    "big-endian geotiff": lambda folder, cube: write_raster(
        folder / "c.tif", cube, endianness="big", blockysize=5
    ),
    "geotiff by band": lambda folder, cube: write_raster(folder / "c.tif", cube, interleave="band"),
    "erdas": lambda folder, cube: write_raster(folder / "c.img", cube, "HFA"),
    "file per band": file_per_band,
    "matlab 5": lambda folder, cube: write_mat(folder / "c.mat", cube=cube),
    "matlab 7.3": lambda folder, cube: write_mat73(folder / "c.mat", cube=cube),
    "npy": lambda folder, cube: write_numpy(folder / "c.npy", cube),
    "fortran npy": lambda folder, cube: write_numpy(folder / "c.npy", np.asfortranarray(cube)),
    "npz": lambda folder, cube: write_numpy(folder / "c.npz", cube=cube),
}


def on_grid(shape, transform=GRID):
    """A geometry in (column, row) as one in map coordinates."""
    a, b, c, d, e, f = transform[:6]
    return shapely.transform(shape, lambda xy: xy @ [[a, d], [b, e]] + [c, f])


def pixel_box(rows, cols, transform=GRID):
    return on_grid(shapely.box(cols[0], rows[0], cols[1], rows[1]), transform)


def write_vector(path, shapes, crs=UTM, layer=None, **fields):
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pyogrio.raw.write(
            path, shapely.to_wkb(shapes), columns, list(fields), layer=layer, crs=crs, geometry_type="Unknown"
        )
    return path


def write_geojson(path, shapes, classes):
    """With no word of a CRS, as scripts and web tools write it."""
    features = [
        {"type": "Feature", "properties": {"class": value}, "geometry": shape and shape.__geo_interface__}
        for shape, value in zip(shapes, classes, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def truncate(path, share=0.8):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    return path
