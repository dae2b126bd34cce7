"""What every table estimator does with its input before any work starts."""

import math
import sys
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from gpuforest.runtime.device import Array, array_module, is_cupy, to_host
from gpuforest.runtime.foreign import adopted, is_gpu_frame, on_gpu
from gpuforest.runtime.parameters import check_integer, check_share
from gpuforest.runtime.threads import in_parallel, spans
from gpuforest.scene.sampling import masked_as_nan

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_SMALL_VALUES = 1 << 16
_PIECE_VALUES = 1 << 19


def check_table(
    estimator: Any, X: Any, *, reset: bool, allow_nan: bool = False, finite: bool = True
) -> Array:
    """`X` as a dense (rows, features) array of real numbers, on the device that it came on.

    `reset` records the feature count and names on `estimator`; otherwise they must match the record.
    With `finite=False`, the values are not looked at.
    """
    if reset:  # should the fit fail, the old model must not meet the new features and classes
        vars(estimator).pop("model_", None)
    if not on_gpu(X):
        if np.ma.is_masked(X):  # scikit-learn would drop the mask, and read what lies under it
            X = masked_as_nan(X)
        if _is_table(X) and X.size <= _SMALL_VALUES and np.isfinite(X).all():
            # scikit-learn's look at the values would take a quarter of a small job's time.
            return validate_data(estimator, X, reset=reset, skip_check_array=True)
        wanted = finite and ("allow-nan" if allow_nan else True)
        table = validate_data(estimator, X, reset=reset, dtype="numeric", ensure_all_finite=wanted)
        if table.dtype.kind == "O":  # a list that holds None, say
            return validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=wanted)
        return table
    header, X = X.head(0).to_pandas() if is_gpu_frame(X) else None, adopted(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be 2D with at least 1 sample and 1 feature, got shape {X.shape}")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, got dtype {X.dtype}")
    if finite:
        _check_finite_on_gpu(X, allow_nan)
    validate_data(estimator, X if header is None else header, reset=reset, skip_check_array=True)
    return X


def _check_finite_on_gpu(table: Array, allow_nan: bool) -> bool:
    """Also tells whether the values are surely within float32's range."""
    from gpuforest.estimators.checks_cuda import is_ordinary

    with table.device:  # type: ignore[attr-defined]
        if is_ordinary(table, allow_nan):
            return True
    xp = array_module(table)
    if bool((xp.isinf(table) if allow_nan else ~xp.isfinite(table)).any()):
        raise ValueError(f"Input X contains {'infinity' if allow_nan else 'NaN or infinity'}.")
    return False


def check_table_for_trees(
    estimator: Any, X: Any, *, reset: bool, for_gpu: bool = False, n_threads: int = 1
) -> Array:
    """`check_table`, for an estimator that compares values as float32, as scikit-learn's trees do.

    With `for_gpu`, the values are left for `check_values_on_gpu`, which reads them far quicker.
    """
    plain = None if reset else _as_plain(estimator, X)
    if plain is not None and (for_gpu or _fits_float32(plain, n_threads)):
        return plain
    allow_nan = get_tags(estimator).input_tags.allow_nan
    table = check_table(estimator, X, reset=reset, allow_nan=allow_nan, finite=not for_gpu)
    if not for_gpu:
        _check_float32(table)
    return table


def check_values_on_gpu(estimator: Any, table: Array) -> None:
    if not _check_finite_on_gpu(table, get_tags(estimator).input_tags.allow_nan):
        _check_float32(table)


def _check_float32(table: Array) -> None:
    if table.dtype.kind == "f" and table.dtype.itemsize > 4 and not _fits_float32(table):
        beyond = (table > _FLOAT32_MAX) | (table < -_FLOAT32_MAX)
        if bool(beyond.any()):
            raise ValueError(
                f"X holds {float(table[beyond][0]):g}, which is too large for float32 (±{_FLOAT32_MAX:.2g}); "
                "use NaN for a missing value"
            )


def _as_plain(estimator: Any, X: Any) -> np.ndarray | None:
    """Rows to predict, if they have the right form. The full checks take longer than a few rows' votes."""
    if hasattr(estimator, "feature_names_in_"):
        frame = getattr(sys.modules.get("pandas"), "DataFrame", None)
        if type(X) is not frame or X.columns.tolist() != estimator.feature_names_in_.tolist():
            return None
        X = X.to_numpy()
    return X if _is_table(X) and X.shape[1] == estimator.n_features_in_ else None


def _is_table(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype.kind in "iuf" and X.ndim == 2 and X.size > 0


def _fits_float32(table: Array, n_threads: int = 1) -> bool:
    """False with any NaN."""
    rows = table.T if table.flags.f_contiguous else table

    def fits(span: tuple[int, int]) -> bool:
        piece = rows[slice(*span)]
        return float(piece.min()) >= -_FLOAT32_MAX and float(piece.max()) <= _FLOAT32_MAX

    step = len(rows) if is_cupy(rows) else _PIECE_VALUES // rows.shape[1] + 1
    return all(in_parallel(fits, spans(len(rows), step), n_threads))


def encode_labels(estimator: Any, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's int32 index into them, both on the host."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    y = to_host(y)
    if n_missing := _count_missing(y):
        raise ValueError(
            f"{n_missing:,} of the {len(y):,} labels are missing (NaN, None or masked): drop them"
        )
    labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    if len(labels) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}")
    if labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < n_rows // 2:
        # These pass scikit-learn's checks, and counting them is far quicker than sorting them twice.
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(labels.dtype), (present.cumsum(dtype=np.int32) - 1)[labels]
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes.astype(np.int32)


def _count_missing(y: Any) -> int:
    if hasattr(y, "isna"):  # pandas
        return int(np.count_nonzero(y.isna()))
    if isinstance(y, np.ma.MaskedArray):
        return np.ma.count_masked(y)
    labels = np.asarray(y)
    return sum(label is None for label in labels.flat) if labels.dtype.kind == "O" and labels.ndim else 0


def check_stopping(estimator: Any, n_rows: int) -> dict[str, Any]:
    """The estimator's rules for when a tree stops, with shares of the rows turned into counts."""

    def count(name: str, least: int) -> int:
        value = getattr(estimator, name)
        if isinstance(value, Integral):
            return check_integer(name, value, least)
        return max(math.ceil(check_share(name, value) * n_rows), least)

    fraction = getattr(estimator, "min_weight_fraction_leaf", 0.0)
    if not isinstance(fraction, Real) or not 0 <= float(fraction) <= 0.5:
        raise ValueError(f"min_weight_fraction_leaf must be a number from 0 to 0.5, got {fraction!r}")
    return {
        "min_weight_fraction_leaf": float(fraction),
        "max_depth": None if estimator.max_depth is None else check_integer("max_depth", estimator.max_depth),
        "min_samples_split": count("min_samples_split", 2),
        "min_samples_leaf": count("min_samples_leaf", 1),
    }
