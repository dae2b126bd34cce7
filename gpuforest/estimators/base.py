"""What every estimator with a fitted model shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuforest.estimators.placement import ModelHolder


class DeviceEstimator(ModelHolder, BaseEstimator):
    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, with no pickle in it, that `gpuforest.load` opens.

        Parameters
        ----------
        path : path
            The file. It appears whole or not at all.
        """
        from gpuforest.estimators.persistence import save  # fitting needs none of the file libraries

        check_is_fitted(self)
        self._check_storable()
        save(self, path)

    def _check_storable(self) -> None:
        """Raise if the fitted model has a part that a model file cannot hold."""

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    @contextmanager
    def _plain_parameters(self) -> Iterator[None]:
        """Python's integers in place of NumPy's, which wrap around in sums and products."""
        given = {name: v for name, v in self.get_params(deep=False).items() if isinstance(v, np.integer)}
        self.set_params(**{name: int(value) for name, value in given.items()})
        try:
            yield
        finally:
            self.set_params(**given)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")
