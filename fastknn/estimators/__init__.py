"""scikit-learn's neighbour and k-means estimators, as subclasses that run on fastknn."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        'the estimators need scikit-learn; in a clone of fastknn, run: pip install ".[sklearn]"', name="sklearn"
    ) from error

from ._classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from ._kmeans import KMeans
from ._mini_batch import MiniBatchKMeans
from ._regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from ._tuned import KNeighborsClassifierCV, KNeighborsRegressorCV
from ._unsupervised import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

__all__ = [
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
]
