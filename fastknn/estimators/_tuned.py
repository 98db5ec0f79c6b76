"""Estimators that choose their own number of neighbours."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from scipy.sparse import issparse
from sklearn import neighbors
from sklearn.base import is_classifier
from sklearn.utils._param_validation import StrOptions

from .._runtime.threads import limit_threads, threads_from_jobs
from ..choosing import choose_k
from ._classifiers import KNeighborsClassifier
from ._regressors import KNeighborsRegressor
from ._search import IndexedNearest

_SHARED = ("algorithm", "leaf_size", "p", "metric", "metric_params", "n_jobs")


class _Tuned(IndexedNearest):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: neighbors.KNeighborsClassifier._parameter_constraints[name] for name in _SHARED},
        "ks": ["array-like", None],
        "cv": ["cv_object"],
        "weights": [StrOptions({"uniform", "distance"}), None],
    }

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        *,
        cv: Any = None,
        weights: str | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ks, self.cv, self.weights, self.algorithm, self.leaf_size = ks, cv, weights, algorithm, leaf_size
        self.p, self.metric, self.metric_params, self.n_jobs = p, metric, metric_params, n_jobs

    @property
    def n_neighbors(self) -> int | None:
        """`n_neighbors_`, under the name that the inherited methods read. None before `fit`."""
        return getattr(self, "n_neighbors_", None)

    def _fit(self, X: Any, y: Any = None) -> Self:
        if issparse(X):
            raise TypeError(f"{type(self).__name__} takes no sparse X; pass X.toarray(), or use GridSearchCV")
        if self._metric_is_passed_on():
            raise ValueError(f"{type(self).__name__} does not take metric={self.metric!r}; use GridSearchCV")
        super()._fit(X, y)
        task, (metric, parameters) = "classification" if is_classifier(self) else "regression", self._spelled_metric()
        rows, weights = self._as_measured(self._fit_X), self.weights or "uniform"
        with limit_threads(threads_from_jobs(self.n_jobs)):
            choice = choose_k(rows, self._y, self.ks, task, self.cv, weights, metric, **parameters)
        self.n_neighbors_, self.ks_, self.scores_ = choice
        self.best_score_ = float(choice.scores.max())
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags


class KNeighborsClassifierCV(_Tuned, KNeighborsClassifier):
    """A `KNeighborsClassifier` that takes the most accurate `n_neighbors`, by `choose_k`. It has one output.

    Parameters
    ----------
    ks, cv
        As in `choose_k`: by default 1 to 30, by leave-one-out.
    weights : {"uniform", "distance"}, default "uniform"
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
    best_score_ : float
    ks_, scores_ : ndarray
        The values tried, and the accuracy of each.

    Examples
    --------
    >>> KNeighborsClassifierCV().fit([[0], [1], [2], [8], [9]], [0, 0, 0, 1, 1]).n_neighbors_
    1
    """


class KNeighborsRegressorCV(_Tuned, KNeighborsRegressor):
    """A `KNeighborsRegressor` that takes the `n_neighbors` with the highest R², by `choose_k`.

    Parameters
    ----------
    ks, cv, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `KNeighborsClassifierCV`.

    Attributes
    ----------
    n_neighbors_ : int
    best_score_ : float
    ks_, scores_ : ndarray
        The values tried, and the R² of each.
    """
