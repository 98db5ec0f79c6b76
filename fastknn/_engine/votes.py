"""From neighbours to predictions."""

import numpy as np

from .. import _plan
from .._kernels.votes import elect
from .._runtime import threads


def inverse_distances(distances: np.ndarray) -> np.ndarray:
    """Return weights in proportion to 1 / distance. Neighbours at distance 0 share all of a query's weight."""
    closest = distances[:, :1]
    if len(closest) and not closest.min() >= 0:
        raise ValueError("weights='distance' needs distances that are not negative or NaN; use weights='uniform'")
    with np.errstate(all="ignore"):
        weights = 1 / distances
        extreme = ~((closest[:, 0] > 1e-100) & (closest[:, 0] < 1e100))
        if extreme.any():
            weights[extreme] = np.where(distances == closest, 1.0, closest / distances)[extreme]
    return weights


def winning_codes(codes: np.ndarray, classes: int, neighbours: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the class that each row of `neighbours` elects. All arrays are contiguous; integers are int64."""
    (count, k), winners = neighbours.shape, np.empty(len(neighbours), np.int64)
    shares = np.empty((count, 0)) if weights is None else weights
    helpers = _plan.threads_for(10 * neighbours.size)
    parts = threads.slices(count, _plan.task_size(count, 10 * k, helpers))
    threads.run(
        lambda part: elect(codes, neighbours[part], shares[part], k, np.zeros(classes), winners[part]), parts, helpers
    )
    return winners


def mean_targets(targets: np.ndarray, neighbours: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the mean of the neighbours' float64 targets, which have one column or several."""
    values = targets[neighbours]
    shares = np.ones((1, 1)) if weights is None else weights
    shares = shares if targets.ndim == 1 else shares[:, :, np.newaxis]
    with np.errstate(all="ignore"):
        means = values.mean(axis=1) if weights is None else (values * shares).sum(axis=1) / shares.sum(axis=1)
    if np.isfinite(means).all():
        return means
    shares = np.broadcast_to(shares, values.shape)  # A sum overflowed; that of normalised shares cannot.
    return np.where(
        np.isfinite(means), means, (values / 2 * (shares / shares.sum(axis=1, keepdims=True))).sum(axis=1) * 2
    )
