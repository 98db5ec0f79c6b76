"""From neighbours to predictions."""

from collections.abc import Callable

import numpy as np

from .. import _plan
from .._kernels.votes import count_right_votes, elect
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


def _tally(work: Callable[[slice, np.ndarray], None], neighbours: np.ndarray, weights: np.ndarray | None) -> None:
    """Share the queries among threads. `work` gets a part of them and its weights, which are empty if uniform."""
    count, k = neighbours.shape
    shares = np.empty((count, 0)) if weights is None else weights
    helpers = _plan.threads_for(10 * neighbours.size)
    if helpers == 1 and 10 * neighbours.size < _plan.LONGEST_TASK:
        return work(slice(None), shares)
    parts = threads.slices(count, _plan.task_size(count, 10 * k, helpers))
    threads.run(lambda part: work(part, shares[part]), parts, helpers)


def winning_codes(codes: np.ndarray, classes: int, neighbours: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the class that each row of `neighbours` elects. All arrays are contiguous; integers are int64."""
    k, winners = neighbours.shape[1], np.empty(len(neighbours), np.int64)
    _tally(
        lambda part, shares: elect(codes, neighbours[part], shares, k, np.zeros(classes), winners[part]),
        neighbours,
        weights,
    )
    return winners


def accuracies(
    codes: np.ndarray, classes: int, neighbours: np.ndarray, weights: np.ndarray | None, truths: np.ndarray
) -> np.ndarray:
    """Return, for each k from 1 up, the share of queries for which `winning_codes` would give `truths`."""
    counts = []

    def count(part: slice, shares: np.ndarray) -> None:
        right = np.zeros(neighbours.shape[1], np.int64)
        count_right_votes(codes, neighbours[part], shares, truths[part], np.zeros(classes), right)
        counts.append(right)

    _tally(count, neighbours, weights)
    return np.sum(counts, axis=0) / len(truths)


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


def r2_scores(
    targets: np.ndarray, neighbours: np.ndarray, weights: np.ndarray | None, truths: np.ndarray
) -> np.ndarray:
    """Return, for each k from 1 up, the R² of `mean_targets` against `truths`, averaged over their columns."""
    totals = np.arange(1.0, neighbours.shape[1] + 1) if weights is None else weights.cumsum(axis=1)
    scores = []
    for column, truth in zip(targets.reshape(len(targets), -1).T, truths.reshape(len(truths), -1).T, strict=True):
        misses = column[neighbours] - truth[:, np.newaxis]
        if weights is not None:
            misses *= weights
        np.cumsum(misses, axis=1, out=misses)
        misses /= totals
        errors, spread = np.square(misses, out=misses).sum(axis=0), np.square(truth - truth.mean()).sum()
        scores.append(1 - errors / spread if np.ptp(truth) else errors == 0)  # Constant truths: all or nothing.
    return np.mean(scores, axis=0)
