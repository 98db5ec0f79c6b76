"""Nearest neighbours and k-means on Dask arrays, on as many machines as Dask has. See docs/dask.md."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError('fastknn.dask needs Dask; in a clone of fastknn, run: pip install ".[dask]"') from error

from ._clustering import kmeans
from ._search import knn
from ._voting import knn_classify, knn_regress

__all__ = ["kmeans", "knn", "knn_classify", "knn_regress"]
