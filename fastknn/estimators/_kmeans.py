"""k-means on all the rows."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from ..clustering import fit_kmeans, warn_of_empty_clusters
from ._centres import Centred, row_weights
from ._validation import check_parameters, checked_rows


class KMeans(Centred, cluster.KMeans):
    """k-means by `kmeans`: exact, and the same on every run with the same `random_state`.

    The methods and attributes are those of `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, tol, random_state
        As in scikit-learn.
    verbose : int, default 0
        Any other value shows a progress bar.
    copy_x, algorithm
        They have no effect on dense rows, which are never changed.
    refine : bool, default False
        As in `kmeans`: afterwards, move centres to where they help most. The inertia never rises.

    Examples
    --------
    >>> KMeans(2, init=[[0], [12]]).fit([[0], [2], [10], [12]]).cluster_centers_.ravel()
    array([ 1., 11.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {**cluster.KMeans._parameter_constraints, "refine": ["boolean"]}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: bool = False,
    ) -> None:
        stopping = {"max_iter": max_iter, "tol": tol}
        starting = {"init": init, "n_init": n_init, "random_state": random_state}
        super().__init__(n_clusters, **starting, **stopping, verbose=verbose, copy_x=copy_x, algorithm=algorithm)
        self.refine = refine

    def _checked_init(self, rows: np.ndarray) -> Any:
        if isinstance(self.init, str):
            return self.init

        def checked(centres: Any) -> np.ndarray:
            centres = check_array(centres, input_name="init")
            self._validate_center_shape(rows, centres)
            return centres

        if callable(self.init):
            return lambda *arguments, **options: checked(self.init(*arguments, **options))
        return checked(self.init)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            A sparse matrix is passed to scikit-learn.
        y : ignored
        sample_weight : array_like of shape (n,), optional

        Returns
        -------
        self
        """
        check_parameters(self)
        rows = checked_rows(self, X, fitting=True)
        if not isinstance(rows, np.ndarray):
            if self.refine:
                raise ValueError("refine=True takes no sparse X; pass X.toarray()")
            return super().fit(X, y, sample_weight)
        if self.algorithm != "lloyd" or not isinstance(self.init, str):
            self._check_params_vs_input(rows[: self.n_clusters, :1])  # For its warnings; all of X would be slow.
        start = self.n_clusters, self._checked_init(rows), self.n_init, self.max_iter, self.tol, self.random_state
        result = fit_kmeans(
            rows, *start, row_weights(sample_weight, rows), "euclidean", self.refine, bool(self.verbose)
        )
        centres, self.labels_, self.inertia_, self.n_iter_ = result
        self._keep_centres(centres)
        warn_of_empty_clusters(result, ConvergenceWarning)
        return self
