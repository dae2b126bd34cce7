"""Opens a raster of any format: ENVI and files of arrays by their own modules, the rest through GDAL."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp

from gpuforest.io import envi, variables
from gpuforest.io.gdal import gdal_call
from gpuforest.io.limits import check_shape
from gpuforest.io.paths import Location
from gpuforest.io.raster import Band, Raster, to_nanometres
from gpuforest.io.sources import GdalSource, has_mask

NAMES_TAG = "CLASS_NAMES"  # JSON, by id. GDAL's own category names live in a side file, which gets lost.


def open_raster(
    location: Location, as_map: bool = False, grid_shape: tuple[int, ...] | None = None
) -> Raster:
    """The cube at `location` or, with `as_map`, the map of classes. No more than a pixel is read if it can be."""
    path = location.path
    if path.suffix.lower() in variables.SUFFIXES:
        return variables.open_variable(location, as_map, grid_shape)
    data = envi.find_data(path) if path.suffix.lower() == ".hdr" else path
    try:
        raster, driver = _open_with_gdal(replace(location, path=data), as_map)
    except OSError:
        _explain_refusal(data)
        raise
    if driver == "ENVI":
        header = envi.Header.read(next(file for file in raster.files if file.suffix.lower() == ".hdr"))
        source = envi.raw_source(header, data) or raster.source
        raster = envi.describe(header, replace(raster, source=source))
    rows, cols, _ = raster.source.shape
    raster.source.read(slice(rows - 1, rows), slice(cols - 1, cols))  # a truncated file fails now, not later
    return raster


def _explain_refusal(data: Path) -> None:
    """Raise the cause, if there is a plainer one than GDAL's "not recognized"."""
    if data.is_dir():
        raise ValueError(f"{data} is a folder; name a file, or a file per band as in '{data / '*.tif'}'")
    if data.suffix.lower() in ("", *envi.DATA_SUFFIXES):
        header = envi.find_header(data)
        if header is not None:
            envi.raw_source(envi.Header.read(header), data)
            if not header.read_bytes().startswith(b"ENVI"):
                raise ValueError(
                    f"{header} must start with ENVI; save it as plain text with no byte-order mark"
                )
        elif data.suffix:
            raise ValueError(
                f"{data} cannot be read: it is damaged, or its header {data.stem}.hdr is missing"
            )


def _open_with_gdal(location: Location, as_map: bool) -> tuple[Raster, str]:
    path = location.path
    with gdal_call(f"{path} cannot be read as a raster"):
        name = _dataset_name(location, as_map)
        with rasterio.open(name) as dataset:
            shape = (*dataset.shape, dataset.count)
            check_shape(path, shape)
            if any(dtype.startswith("complex") for dtype in dataset.dtypes):
                raise ValueError(f"{path} holds complex numbers, and only real ones can be classified")
            dtype = np.result_type(*set(dataset.dtypes), *([np.float32] if has_mask(dataset) else []))
            tags = [{key.lower(): value for key, value in dataset.tags(k).items()} for k in dataset.indexes]
            georeferenced = not dataset.transform.is_identity
            is_envi = dataset.driver == "ENVI"
            raster = Raster(
                files=(path, *map(Path, dataset.files)),
                source=GdalSource(shape, dtype, name),
                bands=_bands(dataset, tags),
                wavelengths=None if is_envi else _wavelengths(dataset, tags),
                crs=dataset.crs if georeferenced and dataset.crs and not _is_local(dataset.crs) else None,
                transform=dataset.transform if georeferenced else None,
                class_names=_class_names(dataset) if as_map and not is_envi else {},
                class_colors=_class_colors(dataset) if as_map else {},
            )
            return raster, dataset.driver


def _is_local(crs: Any) -> bool:
    return crs.to_wkt().startswith(("LOCAL_CS", "ENGCRS"))


def _dataset_name(location: Location, as_map: bool) -> str:
    """GDAL's name for the file or, in a container such as netCDF or HDF5, for the right part of it."""
    with rasterio.open(location.path.absolute()) as dataset:
        if dataset.count and location.name is None:
            return dataset.name
        names = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    parts = {name.rpartition(":")[2].lstrip("/"): name for name in names}
    plausible = []
    for part, name in parts.items():
        with rasterio.open(name) as dataset:
            if (dataset.count == 1) == as_map or part == location.name:
                plausible.append(part)
    return parts[
        location.choose(plausible, parts, "subdataset of " + ("one band" if as_map else "many bands"))
    ]


def _bands(dataset: Any, tags: list[dict[str, str]]) -> tuple[Band, ...]:
    columns = zip(dataset.nodatavals, dataset.scales, dataset.offsets, dataset.colorinterp, tags, strict=True)
    return tuple(
        Band(nodata, scale, offset, color != ColorInterp.alpha and tag.get("bbl", "1") not in ("0", "0.0"))
        for nodata, scale, offset, color, tag in columns
    )


def _wavelengths(dataset: Any, tags: list[dict[str, str]]) -> np.ndarray | None:
    """From band tags, GDAL's imagery domain or band names such as "450.5 Nanometers", in that order."""
    with suppress(KeyError, ValueError):
        unit = tags[0].get("wavelength_units") or dataset.tags().get("wavelength_units", "")
        return to_nanometres([tag["wavelength"] for tag in tags], unit)
    with suppress(KeyError, ValueError):
        return to_nanometres(
            [dataset.tags(k, "IMAGERY")["CENTRAL_WAVELENGTH_UM"] for k in dataset.indexes], "um"
        )
    pattern = re.compile(r"(\d+(?:\.\d+)?) ?(nm|nanometers|um|micrometers)\b", re.IGNORECASE)
    matches = [match for text in dataset.descriptions if (match := pattern.search(text or ""))]
    return (
        to_nanometres([match[1] for match in matches], matches[0][2]) if len(matches) == len(tags) else None
    )


def _class_names(dataset: Any) -> dict[int, str]:
    with suppress(KeyError, ValueError, AttributeError):
        return {int(value): str(name) for value, name in json.loads(dataset.tags()[NAMES_TAG]).items()}
    # rasterio has no call for category names, but a virtual copy spells them out.
    with rasterio.MemoryFile(ext=".vrt") as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT")
        root = ElementTree.fromstring(copy.read().decode(errors="replace"))
    return {value: item.text for value, item in enumerate(root.iter("Category")) if item.text}


def _class_colors(dataset: Any) -> dict[int, tuple[int, int, int]]:
    with suppress(ValueError):  # no palette
        return {value: color[:3] for value, color in dataset.colormap(1).items()}
    return {}
