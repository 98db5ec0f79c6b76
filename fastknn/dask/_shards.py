"""The rows to cluster as they lie on the workers, and the ways to ask all of them something."""

import functools
import numbers
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from .._engine.kmeans.lloyd import Lloyd
from .._engine.kmeans.points import Points
from .._engine.topk import largest_first
from .._inputs import as_weights
from .._runtime.threads import slices
from ..clustering import _checked_points
from . import _arrays


class Shard(NamedTuple):
    """One chunk. Tasks never change it, so Dask can repeat any of them on any worker."""

    first: int
    rows: np.ndarray
    weights: np.ndarray | None
    spherical: bool

    def points(self) -> Points:
        return Points(self.rows, self.weights, self.spherical)

    def lloyd(self, centres: np.ndarray) -> Lloyd:
        return Lloyd(self.points(), centres.copy(), once=True)

    def assigned(self, centres: np.ndarray) -> tuple[Points, np.ndarray]:
        """Return the points, and the nearest of `centres` to each."""
        lloyd = self.lloyd(centres)
        lloyd.assign()
        return lloyd.points, lloyd.labels

    def best(self, scores: np.ndarray, count: int, *columns: np.ndarray) -> list[np.ndarray]:
        """Return the `count` highest scores above 0, and those rows' ids, values and entries in `columns`."""
        places = largest_first(scores, count)
        places = places[scores[places] > 0]
        return [scores[places], places + self.first, self.rows[places], *(column[places] for column in columns)]


def _add(*parts: Sequence[Any]) -> list[Any]:
    return [sum(terms) for terms in zip(*parts, strict=True)]


def _keep_best(count: int, *parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(-columns[0], kind="stable")[:count]
    return [column[order] for column in columns]


def _reduce(parts: list[Any], merge: Callable[..., Any]) -> Any:
    """The tree is fixed, so the bits do not depend on which worker finishes first."""
    while len(parts) > 1:
        parts = [dask.delayed(merge)(*parts[some]) for some in slices(len(parts), _arrays.FAN_IN)]
    return parts[0].compute()


def total(parts: list[Any]) -> list[Any]:
    """Compute tasks that each return several sums, and add those up."""
    return _reduce(parts, _add)


def best(parts: list[Any], count: int) -> list[np.ndarray]:
    """Compute tasks that each return `Shard.best`, and keep the best of all."""
    return _reduce(parts, functools.partial(_keep_best, count))


def _peak(shard: Shard) -> tuple[float, bool]:
    """Return the largest magnitude, and whether any row has weight."""
    peak = max(float(shard.rows.max()), -float(shard.rows.min()))
    return peak, bool(shard.points().weights.any())


def _scaled(shard: Shard, exponent: int) -> Shard:
    return shard._replace(rows=np.ldexp(shard.rows, -exponent))


def _moments(shard: Shard) -> tuple[int, np.ndarray, float]:
    lloyd = shard._replace(weights=None).lloyd(np.eye(1, shard.rows.shape[1]))  # One cluster holds every row.
    return len(shard.rows), lloyd.batch_sums()[0][0] / len(shard.rows), lloyd.points.variance


def _weight_chunks(sample_weight: Any, rows: da.Array) -> Sequence[Any]:
    if sample_weight is None:
        return [None] * rows.numblocks[0]
    if isinstance(sample_weight, numbers.Real):
        sample_weight = da.full(len(rows), sample_weight, chunks=rows.chunks[:1])
    if not _arrays.is_distributed(sample_weight):
        sample_weight = as_weights(sample_weight, "sample_weight", len(rows), "row of X")
    weights = _arrays.sized(sample_weight)
    if weights.shape != (len(rows),):
        raise ValueError(f"sample_weight must have one value for each of {len(rows)} rows, not shape {weights.shape}")
    chunks = zip(_arrays.beside(rows, weights).to_delayed(), rows.chunks[0], strict=True)
    return [dask.delayed(as_weights)(chunk, "sample_weight", size, "row of X") for chunk, size in chunks]


class Shards:
    """Checked rows, held on the workers and divided by ``2**exponent`` so that their squares fit float64.

    `like` is two rows of the same range and kind. It rounds and normalises centres as the real ones would.
    """

    def __init__(self, rows: da.Array, sample_weight: Any, metric: str) -> None:
        self.sizes, spherical = rows.chunks[0], metric == "cosine"
        chunks = _arrays.finite(rows, "X").to_delayed().ravel()
        parts = zip(_arrays.first_rows(rows), chunks, _weight_chunks(sample_weight, rows), strict=True)
        self._shards = dask.persist(*(dask.delayed(Shard)(*part, spherical) for part in parts))
        peaks, weighed = zip(*dask.compute(*self.map(_peak)), strict=True)
        extremes = np.outer([1, -1], np.full(rows.shape[1], max(peaks))).astype("f" if rows.dtype.char == "f" else "d")
        self.like, self.exponent = _checked_points(extremes, 1, float(any(weighed)), metric)
        if self.exponent:
            self._shards = dask.persist(*self.map(_scaled, self.exponent))

    def map(self, function: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None) -> list[Any]:
        """Return a task ``function(shard, *shared)`` for every shard, with its entry of `each` as a last argument."""
        task, call = dask.delayed(_arrays.on_one_thread), f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        sent = [dask.delayed(value, traverse=False) for value in shared]  # Once for each worker, not for each task.
        own = [()] * len(self._shards) if each is None else [(entry,) for entry in each]
        return [
            task(function, shard, *sent, *entry, dask_key_name=f"{call}-{number}")
            for number, (shard, entry) in enumerate(zip(self._shards, own, strict=True))
        ]

    def variance(self) -> float:
        """Return the mean variance of the columns: that within shards, and that between them."""
        counts, means, variances = map(np.array, zip(*dask.compute(*self.map(_moments)), strict=True))
        between = ((means - np.average(means, axis=0, weights=counts)) ** 2).mean(axis=1)
        return float(np.average(variances + between, weights=counts))
