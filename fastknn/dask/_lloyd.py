"""Lloyd's steps: centres go out to the shards, and each cluster's sum comes back."""

import dask
import dask.array as da
import numpy as np

from .._engine.kmeans.steps import Fit
from .._kernels.centres import MEMBERS
from ._shards import Shard, Shards, best, total


def _sums(shard: Shard, centres: np.ndarray, left_out: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    if left_out is not None:
        kept = ~np.isin(np.arange(len(shard.rows)) + shard.first, left_out)
        shard = shard._replace(weights=shard.points().weights * kept)
    lloyd = shard.lloyd(centres)
    return *lloyd.batch_sums(), lloyd.sums.totals[:, MEMBERS]


def _costliest(shard: Shard, centres: np.ndarray) -> list[np.ndarray]:
    points, labels = shard.assigned(centres)
    return shard.best(np.where(points.weights > 0, points.costs(centres, labels), 0.0), len(centres), labels)


def _spare_rows(shards: Shards, centres: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ids and values: for each empty cluster, the costliest row that its own cluster can spare."""
    _, ids, rows, labels = best(shards.map(_costliest, centres), len(centres))
    earlier = np.tril(labels[:, np.newaxis] == labels, -1).sum(axis=1)
    spare = np.flatnonzero(members[labels] - earlier > 1)[: np.count_nonzero(members == 0)]
    return ids[spare], rows[spare]


def _step(shards: Shards, centres: np.ndarray) -> np.ndarray:
    sums, weights, members = total(shards.map(_sums, centres))
    if not members.all():
        ids, rows = _spare_rows(shards, centres, members)
        if len(ids):  # Added up afresh: taking an outlier out of a sum would cancel the other rows' digits.
            sums, weights, _ = total(shards.map(_sums, centres, ids))
            refilled = np.flatnonzero(members == 0)[: len(ids)]
            sums[refilled], weights[refilled] = rows, 1.0
    moved, fed = centres.copy(), sums.any(axis=1) if shards.like.spherical else weights > 0
    moved[fed] = shards.like.as_centres(sums[fed] / weights[fed, np.newaxis])
    return moved


def _labels(shard: Shard, centres: np.ndarray) -> np.ndarray:
    return shard.assigned(centres)[1]


def _summary(shard: Shard, centres: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    return shard.points().inertia(centres, labels), np.bincount(labels, minlength=len(centres))


def run(shards: Shards, centres: np.ndarray, most_steps: int, tolerance: float) -> tuple[Fit, np.ndarray]:
    """Return the fit, whose labels stay on the workers, and the number of rows in each cluster."""
    steps, shift = 0, np.inf
    while steps < most_steps and shift > tolerance:
        before, centres = centres, _step(shards, centres)
        steps, shift = steps + 1, ((centres - before) ** 2).sum()
    labels = dask.persist(*shards.map(_labels, centres))
    inertia, sizes = total(shards.map(_summary, centres, each=labels))
    chunks = [da.from_delayed(chunk, (size,), np.int32) for chunk, size in zip(labels, shards.sizes, strict=True)]
    return Fit(centres, da.concatenate(chunks), inertia, steps), sizes
