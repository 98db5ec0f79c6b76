"""Regression by the mean of neighbours' targets."""

import warnings
from typing import Any

import numpy as np
from sklearn import neighbors

from .._engine.votes import mean_targets
from .._inputs import as_targets
from ._search import Indexed, IndexedNearest, IndexedWithin


class _Averaging(Indexed):
    def _keep_answers(self, y: np.ndarray) -> None:
        self._y = as_targets(y, "y", y.shape[0]).copy()


class KNeighborsRegressor(_Averaging, IndexedNearest, neighbors.KNeighborsRegressor):
    """Regression by the mean target of the nearest rows.

    The parameters, methods and attributes are those of `sklearn.neighbors.KNeighborsRegressor`.

    See Also
    --------
    NearestNeighbors : How `algorithm`, `leaf_size` and `n_jobs` differ.
    KNeighborsRegressorCV : Chooses `n_neighbors` as it fits.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean of each row's neighbours' targets.

        Parameters
        ----------
        X : array_like of shape (m, d), or None
            With None each fitted row is predicted from the others.

        Returns
        -------
        ndarray of shape (m,) or (m, outputs), float64
        """
        if self._index is None:
            return super().predict(X)
        return mean_targets(self._y, *self._weighted_neighbours(X))


class RadiusNeighborsRegressor(_Averaging, IndexedWithin, neighbors.RadiusNeighborsRegressor):
    """Regression by the mean target of the rows within a radius.

    The parameters, methods and attributes are those of `sklearn.neighbors.RadiusNeighborsRegressor`.

    See Also
    --------
    NearestNeighbors : How `algorithm`, `leaf_size` and `n_jobs` differ.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean of each row's neighbours' targets: NaN, with a warning, if it has none.

        Parameters
        ----------
        X : array_like of shape (m, d), or None
            As in `KNeighborsRegressor.predict`.

        Returns
        -------
        ndarray of shape (m,) or (m, outputs), float64
        """
        if self._index is None or callable(self.weights):
            return super().predict(X)
        queries, neighbours, weights, counts = self._weighted_finds(X)
        if not counts.all():  # Worded as in scikit-learn, so that warning filters still match.
            message = "One or more samples have no neighbors within specified radius; predicting NaN."
            warnings.warn(message, stacklevel=2)
        totals = np.where(counts, np.bincount(queries, weights, len(counts)), np.nan)
        columns = self._y.reshape(len(self._y), -1).T
        means = [np.bincount(queries, column[neighbours] * weights, len(counts)) / totals for column in columns]
        return means[0] if self._y.ndim == 1 else np.column_stack(means)
