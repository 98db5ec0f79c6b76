"""k-means."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._devices import on_host, wants_gpu
from ._engine.kmeans.lloyd import Lloyd, run_lloyd
from ._engine.kmeans.points import Points
from ._engine.kmeans.refine import refined
from ._engine.kmeans.seeding import choose_seeds, default_trials
from ._engine.kmeans.steps import Fit
from ._inputs import as_choice, as_count, as_matching_rows, as_rows, as_weights, column_names, require_finite
from ._kernels.seeding import MOST_TRIALS
from ._runtime.progress import SILENT, Progress
from ._runtime.randomness import RandomLike, as_random

_LEAST_VARIANCE, _MOST_VARIANCE = 1e-200, 1e200


class KMeansResult(NamedTuple):
    """What `kmeans` returns.

    Attributes
    ----------
    centers : ndarray of shape (n_clusters, d)
        float32 for float32 data, else float64.
    labels : ndarray of shape (n,), int32
        The nearest of `centers` to each row; a tie goes to the lower label.
    inertia : float
        The weighted sum of the rows' squared distances, or cosine distances, to those centres.
    n_iter : int
        The number of Lloyd steps taken.
    """

    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int


class EmptyClusterWarning(UserWarning):
    """Some clusters ended without a row, usually because there are fewer distinct rows than clusters."""


def _checked_points(
    X: Any, clusters: int, sample_weight: Any, metric: str, scaled: bool = True, kind: type[Points] = Points
) -> tuple[Points, int]:
    """Return the points, and the power of two that they were divided by to keep their squares within float64."""
    array, spherical = as_rows(X, "X", kind.on_gpu), as_choice(metric, "metric", ("euclidean", "cosine")) == "cosine"
    if not clusters <= len(array) < 2**31:
        raise ValueError(f"n_samples={len(array)} should be >= n_clusters={clusters}, and below 2**31")
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(len(array), sample_weight)
    weights = None if sample_weight is None else as_weights(sample_weight, "sample_weight", len(array), "row of X")
    points, exponent = kind(array, weights, spherical), 0
    if scaled and not spherical and not _LEAST_VARIANCE < points.variance < _MOST_VARIANCE:
        require_finite(array, "X")
        exponent = math.frexp(max(float(array.max()), -float(array.min())))[1]
        exponent = exponent - 300 if exponent > 300 else exponent if exponent < -200 else 0
        if exponent:
            points = kind(np.ldexp(array, -exponent), weights, spherical)
    if (weights is not None or spherical) and not points.weights.any():
        raise ValueError("every row of X has zero sample_weight" + " or is all zeros" * spherical)
    return points, exponent


def _given_centres(init: Any, X: Any, points: Points, clusters: int, exponent: int) -> np.ndarray:
    centres = as_matching_rows(init, "init", points.width, "X", column_names(X))
    if len(centres) != clusters:
        raise ValueError(f"init has {len(centres)} rows and n_clusters is {clusters}; they must agree")
    require_finite(centres, "init")
    if points.spherical and not centres.any(axis=1).all():
        raise ValueError("init has a row of zeros, which has no direction for metric='cosine'")
    centres = points.as_centres(np.ldexp(centres.astype(np.float64), -exponent))
    if not np.isfinite(centres).all():
        raise ValueError("init is too large for the range of X; choose centres nearer to its rows")
    return centres


def _starts(init: Any, X: Any, points: Points, clusters: int, exponent: int, random: Any) -> Callable[[], np.ndarray]:
    if callable(init):
        return lambda: _given_centres(
            init(as_rows(X, "X"), clusters, random_state=random), X, points, clusters, exponent
        )
    if not isinstance(init, str):
        return lambda: _given_centres(init, X, points, clusters, exponent)
    if as_choice(init, "init", ("k-means++", "random")) == "k-means++":
        return lambda: points.as_centres(points.array[choose_seeds(points, clusters, default_trials(clusters), random)])
    shares, repeats = points.weights / points.weights.sum(), np.count_nonzero(points.weights) < clusters
    return lambda: points.as_centres(points.array[random.choice(points.count, clusters, replace=repeats, p=shares)])


def _same_clustering(fit: Fit, other: Fit) -> bool:
    renamed, labels, other_labels = np.empty(len(fit.centres), np.int32), on_host(fit.labels), on_host(other.labels)
    renamed[labels] = other_labels
    return np.array_equal(renamed[labels], other_labels)


def _at_true_scale(points: Points, fit: Fit, exponent: int) -> Fit:
    """Scaling back can round the centres, and scaling can lose small distances, so the rows are assigned once more."""
    with np.errstate(over="ignore", invalid="ignore"):
        return run_lloyd(points, np.ldexp(fit.centres, exponent), 0, 0.0)._replace(steps=fit.steps)


def warn_of_empty_clusters(result: KMeansResult, category: type[Warning]) -> None:
    clusters, used = len(result.centers), int(np.count_nonzero(np.bincount(result.labels)))
    if used < clusters:
        message = f"Number of distinct clusters ({used}) found smaller than n_clusters ({clusters})."
        warnings.warn(f"{message} Possibly due to duplicate points in X.", category, stacklevel=3)


def fit_kmeans(
    X: Any,
    n_clusters: Any,
    init: Any,
    n_init: Any,
    max_iter: Any,
    tol: Any,
    random_state: RandomLike,
    sample_weight: Any,
    metric: str,
    refine: bool,
    progress: bool,
    device: Any = "cpu",
) -> KMeansResult:
    """`kmeans` without its warning."""
    clusters, most_steps = as_count(n_clusters, "n_clusters"), as_count(max_iter, "max_iter")
    if not (isinstance(tol, numbers.Real) and 0 <= float(tol) < math.inf):
        raise ValueError(f"tol must be a finite number that is not negative, got {tol!r}")
    named = init if isinstance(init, str) else None
    starts = (10 if named == "random" or callable(init) else 1) if n_init == "auto" else as_count(n_init, "n_init")
    kind = Points
    if wants_gpu(device):
        from ._engine.gpu.kmeans import GpuPoints as kind
    points, exponent = _checked_points(X, clusters, sample_weight, metric, kind=kind)
    draws = named or callable(init)
    random = as_random(random_state, borrowed=not callable(init)) if draws or refine else None
    start, tolerance = _starts(init, X, points, clusters, exponent, random), float(tol) and float(tol) * points.variance
    with Progress(True, title="k-means", unit="step") if progress else SILENT as bar:
        best = run_lloyd(points, start(), most_steps, tolerance, bar)
        for _ in range(starts - 1 if draws else 0):
            fit = run_lloyd(points, start(), most_steps, tolerance, bar)
            if fit.inertia < best.inertia and not _same_clustering(fit, best):
                best = fit
        if refine:
            best = refined(points, best, most_steps, tolerance, random, bar)
    if exponent:
        best = _at_true_scale(kind(as_rows(X, "X", kind.on_gpu), points.given_weights, False), best, exponent)
    centres = best.centres.astype(np.float32) if points.single else best.centres
    return KMeansResult(*points.delivered(centres, best.labels), best.inertia, best.steps)


def kmeans(
    X: ArrayLike,
    n_clusters: int = 8,
    init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
    *,
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: RandomLike = None,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    refine: bool = False,
    progress: bool = False,
    device: str = "cpu",
) -> KMeansResult:
    """Cluster the rows of `X` with Lloyd's algorithm, exactly, on all of them.

    Parameters
    ----------
    X : array_like of shape (n, d)
        It may be a ``np.memmap`` larger than memory.
    n_clusters : int, default 8
    init : {"k-means++", "random"}, array_like of shape (n_clusters, d) or callable, default "k-means++"
        A callable is called as ``init(X, n_clusters, random_state=...)``.
    n_init : int or "auto", default "auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" and callables, else 1.
    max_iter : int, default 300
        The most steps from one start.
    tol : float, default 1e-4
        Stop when the centres' squared moves sum to at most `tol` times the mean variance of the columns.
    random_state : int, RandomState or Generator, optional
        An integer gives the same bits on every run, and the seeds that scikit-learn would choose.
    sample_weight : array_like of shape (n,), optional
    metric : {"euclidean", "cosine"}, default "euclidean"
        "cosine" clusters directions, and returns centres of length 1.
    refine : bool, default False
        Afterwards, move centres from where they help least to where they help most. The inertia never rises.
    progress : bool, default False
        Show the step and the inertia.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda", an NVIDIA GPU takes the same steps. If `X` is on the GPU, centres and labels are CuPy arrays there.

    Returns
    -------
    KMeansResult
        With `centers`, `labels`, `inertia` and `n_iter`.

    Warns
    -----
    EmptyClusterWarning
        If fewer than `n_clusters` clusters have rows.

    Examples
    --------
    >>> kmeans([[0], [2], [10], [12]], 2, init=[[0], [12]]).centers.ravel()
    array([ 1., 11.])
    """
    result = fit_kmeans(
        X, n_clusters, init, n_init, max_iter, tol, random_state, sample_weight, metric, refine, progress, device
    )
    warn_of_empty_clusters(result, EmptyClusterWarning)
    return result


def kmeans_plusplus(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: RandomLike = None,
    n_local_trials: int | None = None,
    metric: str = "euclidean",
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows to start k-means from, like scikit-learn's function of this name.

    Parameters
    ----------
    X : array_like of shape (n, d)
    n_clusters : int
    sample_weight : array_like of shape (n,), optional
    x_squared_norms : array_like, optional
        Accepted as in scikit-learn, and not needed.
    random_state : int, RandomState or Generator, optional
    n_local_trials : int, optional
        Rows tried for each seed, at most 32; ``2 + int(log(n_clusters))`` by default.
    metric : {"euclidean", "cosine"}, default "euclidean"

    Returns
    -------
    centers : ndarray of shape (n_clusters, d)
    indices : ndarray of shape (n_clusters,)
        ``centers`` is ``X[indices]``, as floats.
    """
    clusters, array = as_count(n_clusters, "n_clusters"), as_rows(X, "X")
    trials = default_trials(clusters) if n_local_trials is None else as_count(n_local_trials, "n_local_trials")
    if trials > MOST_TRIALS:
        raise ValueError(f"n_local_trials must be at most {MOST_TRIALS}, got {trials}")
    points = _checked_points(array, clusters, sample_weight, metric)[0]
    seeds = choose_seeds(points, clusters, trials, as_random(random_state, borrowed=True))
    return array[seeds].astype(np.float32 if points.single else np.float64), seeds


def kmeans_update(
    centers: ArrayLike,
    counts: ArrayLike | None,
    X: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
) -> tuple[np.ndarray, np.ndarray]:
    """Take one mini-batch step: each centre moves to the mean of all the rows that it has been given so far.

    Parameters
    ----------
    centers : array_like of shape (n_clusters, d)
        To begin a stream, take them from `kmeans_plusplus` on the first batch.
    counts : array_like of shape (n_clusters,) or None
        The weight that each centre stands for; None at the start. Scale it down to forget old rows.
    X : array_like of shape (n, d)
        The batch. It may have fewer rows than there are clusters.
    sample_weight : array_like of shape (n,), optional
    metric : {"euclidean", "cosine"}, default "euclidean"

    Returns
    -------
    centers : ndarray of shape (n_clusters, d), float64
    counts : ndarray of shape (n_clusters,), float64
        Both are new arrays, to pass in with the next batch.
    """
    old = as_rows(centers, "centers")
    before = np.zeros(len(old)) if counts is None else as_weights(counts, "counts", len(old), "centre")
    batch = as_matching_rows(X, "X", old.shape[1], "centers")
    require_finite(old, "centers")
    if not len(batch):
        return old.astype(np.float64), before
    require_finite(batch, "X")
    points = _checked_points(batch, 1, sample_weight, metric, scaled=False)[0]
    points.single = False  # Late steps are smaller than float32 can show.
    lloyd = Lloyd(points, _given_centres(old, None, points, len(old), 0), once=True)
    sums, weights = lloyd.batch_sums()
    if not np.isfinite(sums).all():
        raise ValueError("the weighted sums of X overflow float64; scale X or sample_weight down")
    after, centres, fed = before + weights, lloyd.centres, weights > 0
    centres[fed] = centres[fed] * (before[fed] / after[fed])[:, None] + sums[fed] / after[fed, None]
    return points.as_centres(centres), after
