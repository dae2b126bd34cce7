"""What the scikit-learn classifiers share: input checks, weights, and prediction in batches."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from gpuforest.estimators.base import DeviceEstimator
from gpuforest.estimators.checks import check_table_for_trees, check_values_on_gpu, encode_labels
from gpuforest.runtime.budget import require_memory, within_budget
from gpuforest.runtime.device import Array, Device, is_cupy, like, to_host
from gpuforest.runtime.foreign import on_gpu
from gpuforest.runtime.parameters import check_option, integer_seed
from gpuforest.runtime.uploads import upload
from gpuforest.trees.bags import Samples
from gpuforest.trees.forests import row_sums


class TableClassifier(ClassifierMixin, DeviceEstimator):
    """A subclass fits a model on checked arrays, and scores a batch of rows with it."""

    class_weight: Any
    random_state: Any

    def _fit(self, table: Array, samples: Samples, seed: int, device: Device) -> Any:
        raise NotImplementedError

    def _score_rows(self, model: Any, rows: Array, device: Device, exact: bool) -> Array:
        """float32 class probabilities. Unless `exact`, only each row's likeliest class has to be right."""
        raise NotImplementedError

    def _bytes_per_row(self, n_features: int) -> int:
        """What a fit must hold for each row beside its values: its bins, class and place in a bag."""
        return n_features + 32

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table and a label for each row.

        Parameters
        ----------
        X : array or data frame of shape (rows, features)
            On the host or on a GPU. It may hold NaN, except for a Rotation Forest.
        y : array of shape (rows,)
            Each row's label.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which is not negative.

        Returns
        -------
        self
            The fitted estimator.
        """
        device = self.resolved_device()
        table = check_table_for_trees(self, X, reset=True, for_gpu=device.is_gpu)
        self.classes_, codes = encode_labels(self, y, len(table))
        self.n_classes_ = len(self.classes_)
        weights = self._weights(codes, sample_weight)
        with device.use():
            n_rows, n_features = table.shape
            upload = table.nbytes if device.is_gpu and not is_cupy(table) else 0
            needed = upload + n_rows * self._bytes_per_row(n_features)
            require_memory(needed, f"a fit on {n_rows:,} rows of {n_features:,} features", device)
            table = self._on_device(table, device)
            samples = Samples.real(device.put(codes), self.n_classes_, device.put(weights))
            self._keep(self._fit(table, samples, integer_seed(self.random_state), device), device)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class.

        Parameters
        ----------
        X : array or data frame of shape (rows, features)
            On the host or on a GPU.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`. It is a CuPy array if `X` is on a GPU.
        """
        scores = self._scores(X, exact=True).astype(np.float64)
        scores /= row_sums(scores)
        return like(scores, X)

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : array or data frame of shape (rows, features)
            On the host or on a GPU.

        Returns
        -------
        array of shape (rows, classes)
            Minus infinity for a class that got no vote.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row.

        Parameters
        ----------
        X : array or data frame of shape (rows, features)
            On the host or on a GPU.

        Returns
        -------
        array of shape (rows,)
            Labels from `classes_`. It is a CuPy array if `X` is on a GPU and the labels are numbers.
        """
        codes = self._scores(X, exact=False).argmax(axis=1)
        if on_gpu(X) and self.classes_.dtype.kind in "biuf":
            return like(self.classes_, X)[like(codes, X)]
        return self.classes_[to_host(codes)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`.

        Parameters
        ----------
        X : array or data frame of shape (rows, features)
            On the host or on a GPU.
        y : array of shape (rows,)
            Each row's label.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which is not negative.

        Returns
        -------
        float
            The share of the rows, or of their weight, that get their own label.
        """
        from sklearn.metrics import accuracy_score  # a fifth of a second, which predicting should not pay

        predicted = to_host(self.predict(X))
        return float(accuracy_score(to_host(y), predicted, sample_weight=to_host(sample_weight)))

    def _scores(self, X: Any, exact: bool) -> Array:
        check_is_fitted(self)
        device = self.resolved_device()
        table = check_table_for_trees(self, X, reset=False, for_gpu=device.is_gpu, n_threads=device.n_threads)
        with device.use():
            model = self._model_on(device)

            def score(rows: slice) -> Array:
                part = self._score_rows(model, self._on_device(table[rows], device), device, exact)
                return part if is_cupy(table) else to_host(part)

            parts = within_budget(score, len(table), 16 * table.shape[1] + 64 * self.n_classes_, device)
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _on_device(self, table: Array, device: Device) -> Array:
        table = upload(table, device)
        if device.is_gpu:
            check_values_on_gpu(self, table)
        return table

    def _weights(self, codes: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        if sample_weight is None and self.class_weight is None:
            return None
        weights = np.ones(len(codes))
        if sample_weight is not None:
            given = to_host(sample_weight)
            given = np.full(len(codes), given) if np.isscalar(given) else given
            weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            if weights.shape != codes.shape:
                raise ValueError(
                    f"sample_weight has shape {weights.shape}, but there are {len(codes)} samples"
                )
        _check_weights("sample_weight", weights)
        if isinstance(self.class_weight, dict):
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[codes])
            weights = weights * by_class[codes]
            _check_weights("class_weight", weights)
        elif check_option("class_weight", self.class_weight, ("balanced", "balanced_subsample", None)):
            # A bag's classes are the sample's on average, so balancing either gives the same weights.
            totals = np.bincount(codes, weights)
            weights = weights / np.where(totals > 0, totals, 1)[codes]
        return weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _check_weights(name: str, weights: np.ndarray) -> None:
    if not np.all((weights >= 0) & np.isfinite(weights)) or not weights.any():
        raise ValueError(
            f"{name} must give weights that are finite, not negative and not all zero, "
            f"got {weights.min():g} to {weights.max():g}"
        )
