"""Greedy k-means++ on the GPU, with the CPU's random numbers. Every trial is measured exactly."""

from typing import Any

import cupy as cp
import numpy as np

from ..._kernels.gpu.exact import exact_scorer
from ..._kernels.seeding import BLOCK
from ..._runtime.memory import padded
from ..kmeans.points import Points
from ..kmeans.seeding import first_seed_and_draws
from .blocks import Block, Blocks


def _reaching(shares: np.ndarray, target: float) -> tuple[int, float]:
    """Return where the running sum of `shares` reaches `target`, never at a share of 0, and how far into that share."""
    places = np.flatnonzero(shares)
    passed = shares[places].cumsum()
    at = min(int(passed.searchsorted(target)), len(places) - 1)
    return int(places[at]), target - (passed[at - 1] if at else 0.0)


def _drawn_rows(shares: Any, draws: np.ndarray) -> np.ndarray:
    """Pick rows in proportion to their shares, a block first and then a row in it. Return none if all are 0."""
    blocks = shares.reshape(-1, BLOCK)
    potentials = blocks.sum(axis=1).get()
    total = potentials.cumsum()[-1]
    chosen = [_reaching(potentials, draw * total) for draw in draws] if total else []
    lines = blocks[np.array([block for block, _ in chosen], np.int64)].get()
    rows = [block * BLOCK + _reaching(line, rest)[0] for (block, rest), line in zip(chosen, lines, strict=True)]
    return np.array(rows, np.int64)


def _costs_with(points: Points, blocks: Blocks, costs: Any, rows: np.ndarray) -> Any:
    """Return, for each of `rows`, what every row would cost if that one became a seed."""
    trials, lowered = Block(points.cost, points.array[rows]), cp.zeros((len(rows), len(costs)))
    for part, block in blocks:
        distances = cp.empty((block.count, len(rows)))
        exact_scorer(*trials.pairing(block))(distances.size, trials.rows, len(rows), len(rows), block.rows, distances)
        cp.minimum(distances.T, costs[part], out=lowered[:, part])
    return lowered


def _best_trial(costs: Any, lowered: Any, weights: Any) -> tuple[int, Any]:
    """Return the trial that gains most, and its costs. One at a time, since each takes memory for every row."""
    gains = cp.stack([((costs - line) * weights).reshape(-1, BLOCK).sum(axis=1) for line in lowered])
    best = int(gains.get().sum(axis=1).argmax())
    return best, lowered[best].copy()


def draw_seeds(points: Points, blocks: Blocks, clusters: int, trials: int, random: Any) -> np.ndarray:
    seeds, draws = first_seed_and_draws(points, clusters, trials, random)
    weights = cp.asarray(np.pad(points.weights, (0, padded(points.count, BLOCK) - points.count)))
    costs = _costs_with(points, blocks, cp.full(len(weights), np.inf), seeds[:1])[0]
    for number in range(1, clusters):
        rows = _drawn_rows(costs * weights, draws[number - 1])
        if not len(rows):
            break
        best, costs = _best_trial(costs, _costs_with(points, blocks, costs, rows), weights)
        seeds[number] = rows[best]
    return seeds
