"""Weights that turn one sensor's bands into another's.

Files give a band's centre but seldom its width, so the width is taken to be the spacing of the bands nearby.
"""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

_WIDEST = 0.12  # of the wavelength, as Landsat's bands: past that, wide spacing means gaps
_OTHER_WIDTH = 1.6  # bands this many times wider are coarser, and a longer step between two is a gap
_REACH_IN_WIDTHS = 0.7  # the nearest band stands in for one at the end of the range or beside a gap
_REACH_NM = 10.0
_POINTS = 8, 6, 4  # that a polynomial may pass through
_EVEN = 1.3  # the longest step between those, over the shortest
_EXACT_NM = 0.011
_SAME_IN_SPACINGS = 0.05
_SAME_NM = (0.5, 10.0)  # headers may round to whole nanometres


def band_widths(wavelengths: np.ndarray) -> np.ndarray:
    """Each band's width in nanometres: the median of the nearest five spacings, or of all if that is more.

    Where spectrometers interleave, bands lie closer than they are wide.
    """
    distinct, place = np.unique(wavelengths, return_inverse=True)
    if len(distinct) == 1:
        return _WIDEST * wavelengths
    gaps = np.pad(np.diff(distinct), (2, 3), "reflect")
    spacings = np.median(sliding_window_view(gaps, 5), axis=1)
    return np.minimum(np.maximum(spacings, np.median(spacings)), _WIDEST * distinct)[place]


def tolerance(wavelengths: np.ndarray) -> float:
    """How many nanometres a band may move and still count as the same band."""
    known = np.sort(wavelengths[~np.isnan(wavelengths)])
    spacing = np.median(np.diff(known)) if len(known) > 1 else np.inf
    return float(np.clip(_SAME_IN_SPACINGS * spacing, *_SAME_NM))


def resampling_weights(found: np.ndarray, wanted: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
    """(wanted, found) weights. A row sums to 1, or is all 0 where no band comes near or all are coarser.

    `own`, if the two files have as many bands, numbers the found band in each wanted one's place, or is -1.
    Stacked layers, whose wavelength is NaN, are matched in their order.
    """
    weights = np.zeros((len(wanted), len(found)), np.float32)
    old_layers, new_layers = np.flatnonzero(np.isnan(found)), np.flatnonzero(np.isnan(wanted))
    if len(old_layers) == len(new_layers):
        weights[new_layers, old_layers] = 1
    old, new = np.flatnonzero(~np.isnan(found)), np.flatnonzero(~np.isnan(wanted))
    if len(old) and len(new):
        places = None if own is None else np.where(np.isin(own, old), np.searchsorted(old, own), -1)[new]
        weights[np.ix_(new, old)] = _spectral_weights(found[old], wanted[new], places)
    return weights


def _spectral_weights(found: np.ndarray, wanted: np.ndarray, own: np.ndarray | None) -> np.ndarray:
    weights, same = np.zeros((len(wanted), len(found)), np.float32), tolerance(wanted)
    old_widths, new_widths = band_widths(found), band_widths(wanted)
    typical = np.median(old_widths)
    if own is not None and (own >= 0).any() and np.abs(found[own] - wanted)[own >= 0].max() < typical:
        # One sensor, whose bands have moved. Where its spectrometers overlap, each has its own gain.
        runs = _spectrometers(found)
        for band in np.flatnonzero(own >= 0).tolist():
            near, width = runs == runs[own[band]], old_widths[own[band]]
            weights[band, near] = _one_band(found[near] - wanted[band], width, width, same)
            if not weights[band].any() and abs(found[own[band]] - wanted[band]) <= _REACH_NM:
                weights[band, own[band]] = 1  # at the end of a run
    elif (binned := _binned(found, wanted, round(np.median(new_widths) / typical))) is not None:
        np.put_along_axis(weights, binned, 1 / binned.shape[1], axis=1)
    else:
        for band, offsets in enumerate(found - wanted[:, np.newaxis]):
            weights[band] = _one_band(offsets, old_widths[np.abs(offsets).argmin()], new_widths[band], same)
    return weights


def _binned(found: np.ndarray, wanted: np.ndarray, size: int) -> np.ndarray | None:
    """The found bands behind each wanted one, if the centres show that one sensor made both sets.

    It may have binned `size` bands into one, or left some out. Round centres can agree by chance.
    """
    for count in (size, 1) if (wanted % 0.5).any() else (size,):
        if 1 <= count <= len(found):
            centres = sliding_window_view(found, count).mean(axis=1)
            starts = np.abs(centres - wanted[:, np.newaxis]).argmin(axis=1)
            if np.abs(centres[starts] - wanted).max() < _EXACT_NM:
                return starts[:, np.newaxis] + np.arange(count)
    return None


def _spectrometers(wavelengths: np.ndarray) -> np.ndarray:
    """A number for each run of bands. A new run starts where the wavelengths step back."""
    steps = np.diff(wavelengths, prepend=wavelengths[0])
    return np.cumsum(steps * np.median(steps) < 0)


def _one_band(offsets: np.ndarray, old_width: float, width: float, same: float) -> np.ndarray:
    """The weights of bands that lie at these offsets from the centre of a new one."""
    weights, nearest = np.zeros(len(offsets)), np.abs(offsets).argmin()
    distance = abs(offsets[nearest])
    below, above = np.where(offsets < 0, -offsets, np.inf), np.where(offsets >= 0, offsets, np.inf)
    step = below.min() + above.min()
    between = step <= _OTHER_WIDTH * width
    if old_width > _OTHER_WIDTH * width or not (
        between or distance <= max(min(_REACH_IN_WIDTHS * width, _REACH_NM), same)
    ):
        return weights
    if width > _OTHER_WIDTH * old_width:
        # A Gaussian response that, on top of the old bands' own, has the new width at half its height.
        weights = 0.5 ** (4 * offsets**2 / (width**2 - old_width**2))
        weights[np.abs(offsets) > 1.25 * width] = 0
    elif between and distance > same:
        points = _points_around(offsets, below, above)
        weights[points] = scipy.interpolate.BarycentricInterpolator(offsets[points], np.eye(len(points)))(0.0)
    else:
        weights[nearest] = 1
    return weights / weights.sum()


def _points_around(offsets: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """As many evenly spaced bands as can be had: a straight line between two would blur the spectrum."""
    for side in (count // 2 for count in _POINTS):
        if min(np.isfinite(below).sum(), np.isfinite(above).sum()) >= side:
            points = np.r_[below.argsort()[:side][::-1], above.argsort()[:side]]
            steps = np.diff(offsets[points])
            if steps.max() <= _EVEN * steps.min():
                return points
    return np.array([below.argmin(), above.argmin()])
