"""What the k-means estimators share: the methods that use fitted centres."""

from typing import Any

import numpy as np
from sklearn.cluster._kmeans import _BaseKMeans, _labels_inertia_threadpool_limit
from sklearn.utils import check_array
from sklearn.utils.validation import _check_sample_weight

from .._engine.kmeans.lloyd import Lloyd
from .._engine.kmeans.points import Points
from .._inputs import as_matching_rows, as_weights, require_finite
from .._runtime.threads import get_num_threads
from ..distances import pairwise_distances
from ..search import search_arrays
from ._validation import checked_rows, require_fitted

_FEW_ROWS = 200  # Up to here a search, which gives the same labels, is done before Lloyd's assignment is set up.


def row_weights(sample_weight: Any, rows: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    return as_weights(
        _check_sample_weight(sample_weight, rows, dtype=np.float64), "sample_weight", rows.shape[0], "row"
    )


def lloyd_at(centres: np.ndarray, rows: np.ndarray, weights: np.ndarray | None) -> Lloyd:
    """Return a run that is ready to assign finite `rows` to `centres`."""
    return Lloyd(Points(rows, weights, spherical=False), np.array(centres, np.float64, order="C"), once=True)


def _assigned(rows: np.ndarray, centres: np.ndarray, weights: np.ndarray | None) -> Lloyd:
    centres = as_matching_rows(centres, "cluster_centers_", rows.shape[1], "X")  # Users set this attribute.
    require_finite(centres, "cluster_centers_")
    require_finite(rows, "X")
    lloyd = lloyd_at(centres, rows, weights)
    lloyd.nearest_centres()
    return lloyd


def nearest_centres(rows: Any, centres: np.ndarray) -> np.ndarray:
    if not isinstance(rows, np.ndarray):
        return assign(rows, centres)[0]
    if len(rows) > _FEW_ROWS:
        return _assigned(rows, centres, None).labels
    return search_arrays(centres, rows, 1, "euclidean", {}, names=("cluster_centers_", "X"))[1].ravel().astype(np.int32)


def assign(rows: Any, centres: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, float]:
    """Return each row's nearest centre, and the weighted sum of the squared distances to them."""
    if not isinstance(rows, np.ndarray):
        shares = np.ones(rows.shape[0], rows.dtype) if weights is None else weights.astype(rows.dtype)
        return _labels_inertia_threadpool_limit(rows, shares, centres, get_num_threads())
    lloyd = _assigned(rows, centres, weights)
    return lloyd.labels, lloyd.points.inertia(lloyd.centres, lloyd.labels)


class Centred(_BaseKMeans):
    """Stands before a scikit-learn k-means estimator."""

    def _keep_centres(self, centres: np.ndarray) -> None:
        self.cluster_centers_, self._n_features_out, self._n_threads = centres, len(centres), get_num_threads()

    def _check_test_data(self, X: Any) -> Any:
        require_fitted(self, "cluster_centers_")
        rows = checked_rows(self, X)
        if isinstance(rows, np.ndarray):
            return rows
        return check_array(rows, "csr", accept_large_sparse=False, dtype=self.cluster_centers_.dtype, input_name="X")

    def _transform(self, X: Any) -> np.ndarray:
        return pairwise_distances(X, self.cluster_centers_)

    def predict(self, X: Any) -> np.ndarray:
        """Return the nearest centre to each row. A tie goes to the lower label.

        Parameters
        ----------
        X : array_like of shape (m, d)
            Of any dtype, whatever that of the fitted rows.

        Returns
        -------
        ndarray of shape (m,), int32
        """
        return nearest_centres(self._check_test_data(X), self.cluster_centers_)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' squared distances to their nearest centres.

        Parameters
        ----------
        X : array_like of shape (m, d)
        y : ignored
        sample_weight : array_like of shape (m,), optional

        Returns
        -------
        float
        """
        rows = self._check_test_data(X)
        return -assign(rows, self.cluster_centers_, row_weights(sample_weight, rows))[1]
