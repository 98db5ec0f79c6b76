"""A local search beyond Lloyd: move centres from where they help least to where they help most.

A round adds centres in the costliest clusters, lets Lloyd settle them, and removes as many whose rows have the nearest
second choice (the idea of Fritzke's breathing k-means). A round that does not lower the inertia is dropped.
"""

from typing import Any

import numpy as np

from ..._devices import on_host
from ..._runtime.progress import Progress
from ..piece import Piece
from ..search import Searched, nearest
from .lloyd import run_lloyd
from .points import Points
from .steps import Fit

_SETTLING_STEPS = 12
_WORTHWHILE = 1e-4  # A smaller gain is kept, but does not prolong the search.
_CHEAP_WORK = 3e6  # Rows times centres that rounds at random places may cost in all.
_MOST_RANDOM_ROUNDS = 300


def _costly_rows(points: Points, fit: Fit, count: int, anywhere: bool, random: Any) -> np.ndarray:
    """Draw rows in proportion to their cost: one from each of the costliest clusters, or from `anywhere`."""
    costs, labels = points.costs(fit.centres, fit.labels) * points.weights, on_host(fit.labels)
    by_cluster = np.bincount(labels, costs, len(fit.centres))
    rows = []
    for cluster in np.argsort(-by_cluster, kind="stable")[:count]:
        members = np.arange(points.count) if anywhere else np.flatnonzero(labels == cluster)
        if by_cluster[cluster]:
            shares = np.cumsum(costs[members])
            rows.append(members[np.searchsorted(shares, random.random() * shares[-1], side="right")])
    return np.array(rows, np.int64)


def _without_least_useful(points: Points, centres: np.ndarray, count: int) -> np.ndarray:
    searched = Searched([Piece(centres)], points.cost, on_gpu=points.on_gpu)
    distances, labels = map(on_host, nearest(searched, points.array, 2))
    usefulness = np.bincount(labels[:, 0], (distances[:, 1] - distances[:, 0]) * points.weights, len(centres))
    neighbours = nearest(searched, centres, 1, np.arange(len(centres)))[1][:, 0]
    removed: list[int] = []
    spared: set[int] = set()  # Two close centres each look useless only while the other is there.
    for centre in np.argsort(usefulness, kind="stable").tolist():
        if len(removed) < count and centre not in spared:
            removed.append(centre)
            if len(spared) + count < len(centres):
                spared.add(int(neighbours[centre]))
    return np.delete(centres, removed, axis=0)


def _round(points: Points, fit: Fit, count: int, anywhere: bool, tolerance: float, random: Any) -> Fit:
    rows = _costly_rows(points, fit, count, anywhere, random)
    if not len(rows):
        return fit
    added = points.as_centres(points.array[rows])
    if anywhere:
        centres = fit.centres.copy()
        centres[int(random.random() * len(centres))] = added[0]
    else:
        grown = run_lloyd(points, np.vstack([fit.centres, added]), _SETTLING_STEPS, tolerance)
        centres = _without_least_useful(points, grown.centres, len(added))
    return run_lloyd(points, centres, _SETTLING_STEPS * (1 + anywhere), tolerance)


def refined(points: Points, fit: Fit, most_steps: int, tolerance: float, random: Any, progress: Progress) -> Fit:
    """Return a fit whose inertia is no higher, with the steps of the run that it started from."""
    best, clusters = fit, len(fit.centres)
    breadth = min(max(4, clusters // 12), clusters - 1)
    random_rounds = min(int(_CHEAP_WORK / (points.count * clusters)), _MOST_RANDOM_ROUNDS) if breadth else 0
    while breadth or random_rounds:
        tried = _round(points, best, breadth or 1, not breadth, tolerance if breadth else 0.0, random)
        if not breadth:
            random_rounds -= 1
        elif tried.inertia >= best.inertia * (1 - _WORTHWHILE):
            breadth = min(breadth - 1, breadth * 3 // 4)
        best = min(best, tried, key=lambda each: each.inertia)
        progress.advance(1, inertia=f"{best.inertia:.8g}")
    settled = run_lloyd(points, best.centres.copy(), most_steps, 0.0)
    return min(best, settled, key=lambda each: each.inertia)._replace(steps=fit.steps)
