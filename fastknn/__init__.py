"""Exact, repeatable and fast distance matrices, top-k selection, nearest neighbours and k-means."""

from ._runtime.threads import get_num_threads, set_num_threads
from .clustering import EmptyClusterWarning, KMeansResult, kmeans, kmeans_plusplus, kmeans_update
from .distances import cdist, pairwise_distances, pairwise_distances_argmin_min, pdist, rbf_kernel
from .index import Index
from .search import knn
from .selection import topk
from .silhouette import ClusterChoice, choose_n_clusters, silhouette_samples, silhouette_score
from .voting import knn_classify, knn_regress

__version__ = "0.1.0"

__all__ = [
    "ClusterChoice",
    "EmptyClusterWarning",
    "Index",
    "KMeansResult",
    "cdist",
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
]
