"""Starting centres, without gathering the rows.

k-means++ needs a pass for each centre. k-means|| (Bahmani and others, 2012) draws many rows in each of a few passes,
weighs each by the rows nearest to it, and clusters that small set on the client.
"""

import warnings
from typing import Any, NamedTuple

import dask
import numpy as np

from ..clustering import EmptyClusterWarning, kmeans
from ._shards import Shard, Shards, best, total

_ROUNDS = 5
_OVERSAMPLING = 2


class _Cover(NamedTuple):
    """For each row of a shard, the nearest candidate so far and its cost there."""

    owners: np.ndarray
    costs: np.ndarray


def _race(shard: Shard, count: int, seed: int, cover: _Cover | None = None) -> list[np.ndarray]:
    """The highest of ``share / exponential`` are a draw without replacement, in proportion to the shares."""
    stream = np.random.Generator(np.random.PCG64(seed).advance(shard.first))  # A row's luck ignores the chunking.
    shares = shard.points().weights * (1.0 if cover is None else cover.costs)
    return shard.best(shares / -np.log(stream.random(len(shares)).clip(2.0**-54)), count)


def _draw(shards: Shards, count: int, random: Any, covers: Any = None) -> np.ndarray:
    rows = best(shards.map(_race, count, int(random.random() * 2**53), each=covers), count)[2]
    return shards.like.as_centres(rows)


def _extend(shard: Shard, added: np.ndarray, first: int, cover: _Cover | None = None) -> _Cover:
    points, labels = shard.assigned(added)
    costs = points.costs(added, labels)
    if cover is None:
        return _Cover(labels, costs)
    return _Cover(np.where(costs < cover.costs, labels + first, cover.owners), np.minimum(costs, cover.costs))


def _owned_weight(shard: Shard, candidates: int, cover: _Cover) -> tuple[np.ndarray]:
    return (np.bincount(cover.owners, shard.points().weights, candidates),)


def _repeated(rows: np.ndarray, clusters: int) -> np.ndarray:
    return rows[np.arange(clusters) % len(rows)]


def random_rows(shards: Shards, clusters: int, random: Any) -> np.ndarray:
    return _repeated(_draw(shards, clusters, random), clusters)


def spread_centres(shards: Shards, clusters: int, random: Any) -> np.ndarray:
    candidates = _draw(shards, 1, random)
    covers, rounds = dask.persist(*shards.map(_extend, candidates, 0)), 0
    while rounds < _ROUNDS or len(candidates) < clusters:
        added = np.unique(_draw(shards, _OVERSAMPLING * clusters, random, covers), axis=0)
        if not len(added):
            break
        covers = dask.persist(*shards.map(_extend, added, len(candidates), each=covers))
        candidates, rounds = np.vstack([candidates, added]), rounds + 1
    if len(candidates) <= clusters:
        return _repeated(candidates, clusters)
    (weights,) = total(shards.map(_owned_weight, len(candidates), each=covers))
    options = {"sample_weight": weights, "metric": shards.like.metric.name, "random_state": random}
    with warnings.catch_warnings(action="ignore", category=EmptyClusterWarning):  # The final fit warns, if need be.
        return shards.like.as_centres(kmeans(candidates, clusters, refine=True, **options).centers)
