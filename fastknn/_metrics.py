"""From a metric's name and parameters to the kernels that compute it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from ._devices import on_host
from ._inputs import as_numbers, as_weights, kernel_dtype, row_blocks, tidy
from ._kernels.exact import measurer, read_all, reader
from ._kernels.metrics import DEFINITIONS, DOT
from ._kernels.stage import stager

type MetricLike = str | Callable[..., float]
NO_WEIGHTS = np.empty(0)
_ALIASES = {
    "braycurtis": (),
    "canberra": (),
    "chebyshev": ("chebychev", "cheby", "cheb", "ch", "infinity"),
    "correlation": ("co",),
    "cosine": ("cos",),
    "dice": (),
    "euclidean": ("euclid", "eu", "e", "l2"),
    "hamming": ("matching", "hamm", "ha", "h"),
    "haversine": (),
    "inner_product": (),
    "jaccard": ("jacc", "ja", "j"),
    "jensenshannon": ("js",),
    "mahalanobis": ("mahal", "mah"),
    "manhattan": ("cityblock", "cblock", "cb", "c", "l1"),
    "minkowski": ("mi", "m", "pnorm", "p"),
    "rogerstanimoto": (),
    "russellrao": (),
    "seuclidean": ("se", "s"),
    "sokalsneath": (),
    "sqeuclidean": ("sqe", "sqeuclid"),
    "yule": (),
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in (name, *aliases)}
_PARAMETERS = {
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("VI",),
    "hamming": ("w", "packed"),
    "jaccard": ("w", "packed"),
    "haversine": (),
    "inner_product": (),
    "jensenshannon": (),
}
_MINKOWSKI_NAMES = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
_CPU_ONLY = ("haversine", "jensenshannon", "minkowski", "packed_hamming", "packed_jaccard")
_MOST_STRETCH = 6.0  # Beyond it, a screen in the wrong norm rules out too little.
_MOST_SCREENED_COLUMNS = 2**16
_MOMENT_BYTES = 2**21


class Shape(NamedTuple):
    """How a metric relates to its geometry: after scaling the columns, a curved distance is low to high lengths."""

    columns: np.ndarray | None = None
    low: float = 1.0
    high: float = 1.0


class Metric:
    """A definition with its parameters. It holds plain values, so it pickles."""

    compiled = True

    def __init__(self, name: str, width: int, weights: np.ndarray = NO_WEIGHTS, constant: float = 1.0) -> None:
        self.name, self.width, self.weights, self.constant = name, width, weights, constant
        self.weighted = bool(len(weights))
        definition = DEFINITIONS[name]
        self.geometry, self.curve = definition.geometry, definition.curve
        self.prepared = bool(definition.prepare)
        self.staging = (name, self.weighted) if self.prepared else (None, False)
        self.frame_width = 3 if name == "haversine" else width
        # Whether a NaN or an infinity in a row always shows in its distances.
        self.shows_non_finite = bool(self.geometry) and not self.prepared and not self.weighted

    def rows(self, array: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, float]:
        return tidy(array), self.width, self.weights, self.constant

    def read(self, dtype: np.dtype) -> int:
        definition = DEFINITIONS[self.name]
        plain = not (definition.prepare or definition.prepare_query)
        return reader(*(("euclidean", False) if plain else (self.name, self.weighted)), dtype).load().address

    def ready(self, rows: Any) -> tuple[np.ndarray, int, np.ndarray, float]:
        """Return the rows in float64 and prepared, which is how `measure(None)` takes them."""
        ready = np.empty(rows[0].shape)
        read_all(rows, self.read(rows[0].dtype), ready)
        return self.rows(ready)

    def measure(self, dtype: np.dtype | None) -> int:
        return measurer(self.name, self.weighted, dtype).load().address

    def stage(self, dtype: np.dtype, precision: np.dtype) -> int:
        return stager(*self.staging, kernel_dtype(dtype), precision).load().address

    @functools.cached_property
    def shape(self) -> Shape | None:
        """None if no screen can serve this metric."""
        if not self.geometry or self.width > _MOST_SCREENED_COLUMNS:
            return None
        if self.name in ("cosine", "correlation"):
            return Shape(None, 0.5**0.5, 0.5**0.5)
        with np.errstate(all="ignore"):
            shape = self._quadratic_shape() if self.name == "mahalanobis" else self._power_shape()
        if shape.columns is not None:
            used = shape.columns[self.weights > 0] if len(self.weights) == self.width else shape.columns
            if not ((used > 2.0**-100) & (used < 2.0**100)).all():
                return None
        return shape if shape.high <= _MOST_STRETCH * shape.low else None

    def _power_shape(self) -> Shape:
        p = {"manhattan": 1.0, "chebyshev": math.inf, "minkowski": self.constant}.get(self.name, 2.0)
        columns = np.where(self.weights > 0, self.weights ** (1 / p), 0.0) if self.weighted else None
        ratio = float(np.float64(self.width) ** (1 / p - 0.5)) if self.name == "minkowski" else 1.0
        return Shape(columns, min(ratio, 1.0), max(ratio, 1.0))

    def _quadratic_shape(self) -> Shape:
        matrix = self.weights.reshape(self.width, self.width)
        columns = np.sqrt(np.diag(matrix))
        balanced = matrix / np.outer(columns, columns)
        if not (abs(balanced) < 2).all():
            return Shape(None, 0.0, 1.0)
        eigenvalues = np.linalg.eigvalsh((balanced + balanced.T) / 2)
        return Shape(columns, math.sqrt(max(eigenvalues[0], 0.0)), math.sqrt(eigenvalues[-1]))

    @property
    def signed(self) -> bool:
        return self.geometry == DOT


@functools.lru_cache(64)
def plain_metric(name: str, width: int, zero_rows: float = 1.0) -> Metric:
    return Metric(name, width, NO_WEIGHTS, zero_rows)


def canonical_name(metric: Any) -> str:
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name or a function f(u, v), got {metric!r}")
    if metric.lower() not in _NAMES:
        raise ValueError(f"Unknown Distance Metric: metric={metric!r}; use a function or one of {', '.join(_ALIASES)}")
    return _NAMES[metric.lower()]


def _scatter(arrays: Sequence[np.ndarray], full: bool) -> np.ndarray:
    """Return the sample covariance, or its diagonal, of all the arrays' rows, a block at a time."""
    views = [array[rows] for array in arrays for rows in row_blocks(array, _MOMENT_BYTES * array.itemsize // 8)]
    count = sum(map(len, views))
    if count < 2:
        raise ValueError("at least 2 rows are needed to estimate V or VI; pass it instead")
    origin = on_host(views[0][0]).astype(np.float64)  # Makes the variance of a constant column exactly 0.
    mean = origin + sum(np.subtract(on_host(view), origin, order="C").sum(axis=0) for view in views) / count
    centred = (np.subtract(on_host(view), mean, order="C") for view in views)
    # einsum, unlike BLAS, gives the same bits for any number of threads.
    total = sum(np.einsum("ij,ik->jk" if full else "ij,ij->j", block, block) for block in centred)
    return np.asarray(total) / (count - 1)


def _inverse_variances(given: Any, arrays: Sequence[np.ndarray], searching: bool) -> np.ndarray:
    variances = _scatter(arrays, full=False) if given is None else np.array(as_numbers(given, "V"), np.float64)
    if variances.shape != (arrays[0].shape[1],):
        raise ValueError(f"V must have one value for each of {arrays[0].shape[1]} columns, not shape {variances.shape}")
    if searching and not (variances > 0).all():
        column = np.argmin(variances > 0)
        raise ValueError(f"seuclidean needs positive variances V; column {column} has {variances[column]}: drop it")
    with np.errstate(divide="ignore"):
        return 1 / variances


def is_semidefinite(matrix: np.ndarray) -> bool:
    """Allow for the rounding of a product such as `L.T @ L` in float32."""
    if not np.isfinite(matrix).all():
        return False
    eigenvalues = np.linalg.eigvalsh(matrix / 2 + matrix.T / 2)
    return bool(eigenvalues[0] >= -1e-5 * eigenvalues[-1])


def _inverse_covariance(given: Any, arrays: Sequence[np.ndarray], searching: bool) -> np.ndarray:
    width = arrays[0].shape[1]
    if given is None:
        if sum(map(len, arrays)) <= width:
            raise ValueError(f"more than {width} rows are needed to estimate VI for {width} columns; pass VI instead")
        try:
            given = np.linalg.inv(_scatter(arrays, full=True)).T
        except np.linalg.LinAlgError as error:
            advice = "drop the columns that are constant or follow from others, or pass VI"
            raise np.linalg.LinAlgError(f"the covariance of the rows has no inverse; {advice}") from error
    matrix = np.array(np.atleast_2d(as_numbers(given, "VI")), np.float64, order="C")
    if matrix.shape != (width, width):
        raise ValueError(f"VI must have shape {(width, width)}, not {matrix.shape}")
    if searching and not is_semidefinite(matrix):
        raise ValueError("VI must be finite and positive semidefinite; if it was estimated, drop dependent columns")
    return matrix.ravel()


def resolve(
    metric: Any,
    parameters: dict[str, Any],
    arrays: Sequence[np.ndarray],
    searching: bool = True,
    zero_rows: float = 1.0,
) -> Metric:
    """Check a named metric. V and VI are estimated from `arrays`; `zero_rows` is a zero row's cosine distance."""
    name, width = canonical_name(metric), arrays[0].shape[1]
    if not parameters and name not in ("seuclidean", "mahalanobis", "minkowski", "haversine"):
        return plain_metric(name, width, zero_rows)
    accepted = _PARAMETERS.get(name, ("w",))
    for parameter in parameters:
        if parameter not in accepted:
            raise TypeError(f"unexpected argument {parameter!r}: {name} takes {' and '.join(accepted) or 'none'}")
    weights = NO_WEIGHTS if parameters.get("w") is None else as_weights(parameters["w"], "w", width, "column")
    if name == "seuclidean":
        return Metric("euclidean", width, _inverse_variances(parameters.get("V"), arrays, searching))
    if name == "mahalanobis":
        # In a search only rounding can make the form negative. Elsewhere its root is NaN, as in SciPy.
        matrix = _inverse_covariance(parameters.get("VI"), arrays, searching)
        return Metric(name, width, matrix, 0.0 if searching else math.nan)
    if name == "minkowski":
        if not isinstance(parameters.get("p", 2), SupportsFloat):
            raise TypeError(f"p must be a number, got {parameters['p']!r}")
        p = float(parameters.get("p", 2))
        if not p > 0:
            raise ValueError(f"p must be greater than 0, got {p}")
        return Metric(_MINKOWSKI_NAMES.get(p, name), width, weights, p)
    if name == "haversine" and width != 2:
        raise ValueError(f"haversine needs 2 columns, latitude and longitude in radians, but got {width}")
    if parameters.get("packed"):
        if len(weights):
            raise ValueError("packed=True takes no weights w; unpack the bits to weigh them")
        name = f"packed_{name}"
    resolved = Metric(name, width, weights, zero_rows)
    for array in arrays:
        require_dtype(resolved, array)
    return resolved


def require_dtype(metric: Metric, array: np.ndarray) -> None:
    if metric.name.startswith("packed") and array.dtype != np.uint8:
        raise TypeError(f"packed=True needs uint8 rows, as np.packbits(X, axis=1) gives, not {array.dtype}")


def require_gpu_support(metric: Any) -> None:
    """Take a `Metric` or a function. A GPU's sines, logarithms and powers do not have the CPU's bits."""
    if not isinstance(metric, Metric) or metric.name in _CPU_ONLY:
        what = metric.name if isinstance(metric, Metric) else "a function as the metric"
        what = "minkowski with p other than 1, 2 and inf" if what == "minkowski" else what
        raise ValueError(f"device='cuda' does not take {what}; use device='cpu'")


def restored(name: str, width: int, weights: np.ndarray, p: Any) -> Metric:
    """Return the metric that a file describes, checked as if a user had asked for it."""
    parameters: dict[str, Any] = {"packed": True} if name.startswith("packed_") else {}
    if name == "mahalanobis":
        parameters["VI"] = weights.reshape(width, width)
    elif len(weights):
        parameters["w"] = weights
    if name == "minkowski":
        parameters["p"] = p
    return resolve(name.removeprefix("packed_"), parameters, [np.empty((0, width), np.uint8)])
