"""Exact, repeatable and fast distance matrices, top-k selection, nearest neighbours and k-means."""

from typing import TYPE_CHECKING

from ._runtime.threads import get_num_threads, set_num_threads
from .choosing import KChoice, choose_k
from .clustering import EmptyClusterWarning, KMeansResult, kmeans, kmeans_plusplus, kmeans_update
from .distances import cdist, pairwise_distances, pairwise_distances_argmin_min, pdist, rbf_kernel
from .index import Index
from .search import knn
from .selection import topk
from .silhouette import ClusterChoice, choose_n_clusters, silhouette_samples, silhouette_score
from .startup import warmup
from .voting import knn_classify, knn_regress

if TYPE_CHECKING:
    from .estimators import *  # noqa: F403

__version__ = "0.1.0"

__all__ = [
    "ClusterChoice",
    "EmptyClusterWarning",
    "Index",
    "KChoice",
    "KMeansResult",
    "cdist",
    "choose_k",
    "choose_n_clusters",
    "get_num_threads",
    "kmeans",
    "kmeans_plusplus",
    "kmeans_update",
    "knn",
    "knn_classify",
    "knn_regress",
    "pairwise_distances",
    "pairwise_distances_argmin_min",
    "pdist",
    "rbf_kernel",
    "set_num_threads",
    "silhouette_samples",
    "silhouette_score",
    "topk",
    "warmup",
]

# Left out of __all__, so that `from fastknn import *` does not need scikit-learn.
_ESTIMATORS = (
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "MiniBatchKMeans",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
)

if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

    def __getattr__(name: str) -> type:
        if name not in _ESTIMATORS:
            raise AttributeError(f"module 'fastknn' has no attribute {name!r}")
        from . import estimators

        return getattr(estimators, name)
