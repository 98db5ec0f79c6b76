"""Neighbour searches and neighbour graphs."""

from typing import Any

import numpy as np
from sklearn import neighbors

from ._search import IndexedNearest, IndexedWithin, graph


class NearestNeighbors(IndexedNearest, IndexedWithin, neighbors.NearestNeighbors):
    """Exact searches for the nearest rows, or for those within a radius.

    The parameters, methods and attributes are those of `sklearn.neighbors.NearestNeighbors`. `algorithm` and
    `leaf_size` have no effect on dense rows, and ``n_jobs=None`` means all cores.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=1).fit([[0, 0], [3, 4]]).kneighbors([[3, 3]])
    (array([[1.]]), array([[1]]))
    """


class KNeighborsTransformer(IndexedNearest, neighbors.KNeighborsTransformer):
    """Rows as a sparse graph of their nearest neighbours, for estimators that take ``metric="precomputed"``.

    The parameters, methods and attributes are those of `sklearn.neighbors.KNeighborsTransformer`.

    See Also
    --------
    NearestNeighbors : How `algorithm`, `leaf_size` and `n_jobs` differ.
    """

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit to `X`, and return its graph.

        Parameters
        ----------
        X : array_like of shape (n, d)
        y : ignored

        Returns
        -------
        CSR matrix of shape (n, n)
            With ``mode="distance"`` each row starts with itself as a stored zero, even among duplicates.
        """
        self.fit(X)
        if self._index is None or self.mode != "distance":
            return self.transform(X)
        count, (distances, indices) = self.n_samples_fit_, self.kneighbors()
        distances, indices = np.column_stack([np.zeros(count), distances]), np.column_stack([np.arange(count), indices])
        return graph(distances.ravel(), indices.ravel(), np.arange(count + 1) * indices.shape[1], count)


class RadiusNeighborsTransformer(IndexedWithin, neighbors.RadiusNeighborsTransformer):
    """Rows as a sparse graph of their neighbours within a radius.

    The parameters, methods and attributes are those of `sklearn.neighbors.RadiusNeighborsTransformer`.

    See Also
    --------
    NearestNeighbors : How `algorithm`, `leaf_size` and `n_jobs` differ.
    """
