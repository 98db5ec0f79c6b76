"""What every neighbour estimator shares: a fit that builds an `Index`, and the searches on it."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils import _align_api_if_sparse

from .._engine.votes import inverse_distances
from .._inputs import is_on_disk, own_copy, require_finite
from .._metrics import is_semidefinite
from .._runtime.threads import limit_threads, threads_from_jobs
from ..index import Index
from ..selection import topk
from ._validation import checked_rows, require_fitted, training_pair

_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def graph(values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, columns: int) -> Any:
    """Return a CSR matrix of the class that scikit-learn is configured to give."""
    return _align_api_if_sparse(csr_array((values, indices, offsets), shape=(len(offsets) - 1, columns)))


class Indexed(NeighborsBase):
    """Stands before a scikit-learn estimator. Where `_index` is None, that estimator does the work."""

    _index: Any = None

    def _metric_is_passed_on(self) -> bool:
        if self.metric == "mahalanobis":
            form = np.asarray((self.metric_params or {}).get("VI", []), np.float64)
            sound = form.ndim == 2 and form.shape[0] == form.shape[1] > 0 and np.isfinite(form).all()
            return bool(sound) and not is_semidefinite(form)  # Any other gets the index's clear error.
        return self.metric in ("precomputed", "nan_euclidean") or isinstance(self.metric, DistanceMetric)

    def _fit(self, X: Any, y: Any = None) -> Self:
        self._index = None
        self.__dict__.pop("_fit_method", None)  # A fit that fails leaves the estimator unfitted.
        if self._metric_is_passed_on() or isinstance(X, KDTree | BallTree) or issparse(X):
            return super()._fit(X, y)
        if isinstance(X, NeighborsBase):
            return self._fit(X._fit_X, y)
        supervised = hasattr(self, "_keep_answers")
        rows, answers = training_pair(self, X, y) if supervised else (checked_rows(self, X, fitting=True), None)
        if issparse(rows):  # It was a data frame of sparse columns.
            return super()._fit(X, y)
        self._settle_metric(X, y)
        if supervised:
            self._keep_answers(answers)
        self._fit_X = rows if is_on_disk(rows) and not rows.flags.writeable else own_copy(rows)
        self._build_index()
        self._fit_method, self._tree, self.n_samples_fit_ = "fastknn", None, len(rows)
        return self

    def _settle_metric(self, X: Any, y: Any) -> None:
        metric, parameters = self.metric, dict(self.metric_params or {})
        if metric == "minkowski":
            p, w = parameters.pop("p", self.p), parameters.pop("w", None)
            if p is None:
                raise ValueError("metric='minkowski' needs a power: set p, or put 'p' in metric_params")
            if p < 1 or (w is not None and self.algorithm == "kd_tree"):
                super()._fit(X, y)  # For its warning or its error. It builds no tree in these cases.
                return
            if w is None and p in _NAMED_POWERS:
                metric = _NAMED_POWERS[p]
            else:
                parameters |= {"p": p, "w": w}
        self._check_algorithm_metric()
        self.effective_metric_, self.effective_metric_params_ = metric, parameters

    def _spelled_metric(self) -> tuple[Any, dict[str, Any]]:
        """Return the fitted metric as fastknn spells it."""
        metric, parameters = self.effective_metric_, dict(self.effective_metric_params_)
        if metric == "pyfunc":
            if "func" not in parameters:
                raise ValueError("metric='pyfunc' needs the function as metric_params['func']")
            metric = parameters.pop("func")
        return "rogerstanimoto" if metric == "sokalmichener" else metric, parameters  # Two names for one formula.

    def _as_measured(self, rows: np.ndarray) -> np.ndarray:
        if self.effective_metric_ != "dice":
            return rows
        require_finite(rows, "X")
        return rows != 0  # SciPy's dice, which fastknn follows, would multiply the values.

    def _build_index(self) -> None:
        metric, parameters = self._spelled_metric()
        self._index = Index(self._as_measured(self._fit_X), metric, copy=False, **parameters)

    def _queries(self, X: Any) -> np.ndarray | None:
        if X is None:
            return None
        rows = checked_rows(self, X)
        return self._as_measured(rows if isinstance(rows, np.ndarray) else rows.toarray())

    def _ask(self, search: Callable[..., Any], X: Any, reach: Any, **options: Any) -> Any:
        queries = self._queries(X)
        try:
            if self.n_jobs is None:
                return search(queries, reach, **options)
            with limit_threads(threads_from_jobs(self.n_jobs)):
                return search(queries, reach, **options)
        except ValueError as error:
            failure = error
        if queries is not None:
            require_finite(queries, "X")  # The index would call the argument "queries".
        raise failure

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_index": self._index is not None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_index": None})
        if state["_index"]:
            self._build_index()


class IndexedNearest(Indexed):
    """The searches for a number of neighbours."""

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest fitted rows to each row of `X`.

        Parameters
        ----------
        X : array_like of shape (m, d), optional
            By default each fitted row is a query, and is left out of its own answer.
        n_neighbors : int, optional
            By default the estimator's own.
        return_distance : bool, default True

        Returns
        -------
        distances : ndarray of shape (m, n_neighbors), float64
            Only with `return_distance`.
        indices : ndarray of shape (m, n_neighbors), int64
            Ordered by distance and then by index.
        """
        require_fitted(self, "_fit_method")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        usable = isinstance(k, int | np.integer) and 0 < k <= self.n_samples_fit_ - (X is None)
        if self._index is None or not usable:  # scikit-learn words the errors.
            return super().kneighbors(X, n_neighbors, return_distance)
        found = self._ask(self._index.query, X, k)
        return found if return_distance else found[1]

    def _kneighbors_reduce_func(self, dist: np.ndarray, start: int, n_neighbors: int, return_distance: bool) -> Any:
        if self.metric != "precomputed":
            return super()._kneighbors_reduce_func(dist, start, n_neighbors, return_distance)
        distances, indices = topk(dist, n_neighbors, largest=False)
        return (distances, indices) if return_distance else indices

    def _weighted_neighbours(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        distances, neighbours = self.kneighbors(X)
        if not callable(self.weights):
            return neighbours, inverse_distances(distances) if self.weights == "distance" else None
        weights = np.ascontiguousarray(self.weights(distances), np.float64)
        if weights.shape != neighbours.shape:
            raise ValueError(f"weights was given distances of shape {neighbours.shape}, and returned {weights.shape}")
        return neighbours, weights


class IndexedWithin(Indexed):
    """The searches within a radius."""

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the fitted rows at a distance of `radius` or less from each row of `X`.

        Parameters
        ----------
        X : array_like of shape (m, d), optional
            By default each fitted row is a query, and is left out of its own answer.
        radius : float or array_like of shape (m,), optional
            By default the estimator's own.
        return_distance : bool, default True
        sort_results : bool, default False
            The answers are ordered by distance and then by index, whatever its value.

        Returns
        -------
        distances : ndarray of shape (m,), dtype object
            Only with `return_distance`.
        indices : ndarray of shape (m,), dtype object
        """
        require_fitted(self, "_fit_method")
        if self._index is None or (sort_results and not return_distance):
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        found = self._ask(self._index.query_radius, X, self.radius if radius is None else radius)
        return found if return_distance else found[1]

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Return the answers of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results
            As in `radius_neighbors`.
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether to store ones or distances.

        Returns
        -------
        CSR matrix of shape (m, n_samples_fit_)
        """
        if self._index is None or mode not in ("connectivity", "distance"):
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        reach = self.radius if radius is None else radius
        distances, indices, offsets = self._ask(self._index.query_radius, X, reach, flat=True)
        return graph(distances if mode == "distance" else np.ones(len(indices)), indices, offsets, self.n_samples_fit_)

    def _weighted_finds(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the query, fitted row and weight of each find, and how many finds each query has."""
        distances, neighbours, offsets = self._ask(self._index.query_radius, X, self.radius, flat=True)
        counts = np.diff(offsets)
        queries = np.repeat(np.arange(len(counts)), counts)
        if self.weights != "distance":
            return queries, neighbours, np.ones(len(queries)), counts
        # Each find is weighed beside its query's closest, which decides what happens at distance 0.
        weights = inverse_distances(np.column_stack([distances[offsets[queries]], distances]))[:, 1]
        return queries, neighbours, weights, counts
